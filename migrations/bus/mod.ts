import type { Component } from "../../src/postgres/migrate.ts";
import { subscriptions } from "./001_subscriptions.ts";

/** The bus's tables, which live in the store's schema. */
export const busComponent: Component = { name: "bus", owner: "store", steps: [subscriptions] };
