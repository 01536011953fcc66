import type { Component } from "../../src/postgres/migrate.ts";
import { storeSql } from "./001_store.ts";

/** The events, their order, and the functions that append and read them. */
export const storeComponent: Component = {
  name: "store",
  owner: "store",
  rival: {
    name: "adoption",
    wayOut:
      "It holds an adopted table: open that with adoptTable, or give the store another schema.",
  },
  steps: [storeSql],
};
