import postgres from "postgres";
import type { Client } from "./query.ts";

const CONNECT_TIMEOUT_SECONDS = 10;

/**
 * Copies the user's client into one with a single connection, outside their pool. The copy keeps
 * their server, credentials, transforms and codecs, and none of their callbacks or time-outs. It
 * connects on first use, and reconnects silently: `onclose` is the only sign of that.
 */
export function ownClient(
  sql: Client,
  callbacks: {
    readonly onclose?: () => void;
    readonly onnotify?: (channel: string, payload: string) => void;
  } = {},
): Client {
  const copy = postgres({
    ...sql.options,
    max: 1,
    min: 0,
    scheduler: false,
    max_lifetime: null,
    idle_timeout: null,
    query_timeout: 0,
    queue_timeout: 0,
    connect_timeout: sql.options.connect_timeout || CONNECT_TIMEOUT_SECONDS,
    no_subscribe: true,
    parameters: {},
    shared: { retries: 0 },
    onnotice: () => {},
    onparameter: undefined,
    onclose: callbacks.onclose,
    onnotify: callbacks.onnotify,
  } as unknown as postgres.Options<Record<never, never>>);
  // An ORM patches its codecs in after the client is made, so they are not among the options.
  Object.assign(copy.options.parsers, sql.options.parsers);
  Object.assign(copy.options.serializers, sql.options.serializers);
  return copy;
}
