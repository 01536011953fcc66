import type { Attributes } from "@opentelemetry/api";
import type { ErrorOf } from "../core/errors.ts";
import type { Consumer } from "../core/observer.ts";

// Metrics use only what is here. Each value comes from a set that the program's code bounds.

/** Names a consumer. */
export function consumerAttributes({ kind, name, lane }: Consumer): Attributes {
  return {
    "tidemark.consumer.kind": kind,
    "tidemark.consumer.name": name,
    "tidemark.consumer.lane": lane,
  };
}

/** Names a store, and why an append to it failed. */
export function appendAttributes(notice: { schema: string; error?: ErrorOf<string> }): Attributes {
  return { "tidemark.schema": notice.schema, ...errorAttributes(notice.error) };
}

/** Names one of Tidemark's errors by its kind. Its message may quote the user's code. */
export function errorAttributes(error: ErrorOf<string> | undefined): Attributes {
  return error === undefined ? {} : { "error.type": error.kind };
}
