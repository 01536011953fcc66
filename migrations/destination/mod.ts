import type { Component } from "../../src/postgres/migrate.ts";
import { progress } from "./001_progress.ts";

/** The tables that a destination keeps beside the read models. */
export const destinationComponent: Component = {
  name: "destination",
  owner: "destination",
  steps: [progress],
};
