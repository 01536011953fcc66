import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { reservePort } from "../servers/reserve_port.ts";
import { urlWith } from "../servers/settings.ts";
import { type Link, link } from "./link.ts";

/** A loopback proxy in front of PostgreSQL that fails on command. It runs in this process. */
export interface FaultProxy extends AsyncDisposable {
  /** The target's URL, with the proxy's port. */
  readonly url: string;
  readonly port: number;
  /** Connections with at least one end still open. */
  readonly connections: number;
  /** How often a client has spoken after the server did, start-up included. May be reset. */
  roundTrips: number;
  /** Added to each round trip. */
  latencyMs: number;
  /** Sends new connections to another server. Existing ones stay where they are. */
  retarget(target: { url: string }): void;
  /** Closes every connection. */
  cut(): void;
  /** Stops listening, so that new connections are refused. */
  refuse(): void;
  /** Listens again. */
  accept(): Promise<void>;
  /** Stops forwarding, of closes too: on `"all"` connections, or only on `"existing"` ones. */
  freeze(which?: "all" | "existing"): void;
  /** Delivers what was held, and forwards again. */
  thaw(): void;
  /**
   * Forwards the next statement that matches, lets the server finish it, and closes the connection
   * instead of replying. Resolves then. A string is looked for in the SQL and the parameters, a
   * pattern in the SQL. Default: the next `COMMIT`. Gives `false` if the server never finished
   * it, or if `signal` aborted before one came.
   */
  dropReply(match?: string | RegExp, signal?: AbortSignal): Promise<boolean>;
}

/** Starts a proxy to a server, database or pooler of ours. */
export async function startProxy(
  target: { url: string },
  options: { latencyMs?: number } = {},
): Promise<FaultProxy> {
  const { port, release } = reservePort();
  const links = new Set<Link>();
  const traps: { match: string | RegExp; done(dropped: boolean): void }[] = [];
  let current = target;
  let freezeNew = false;
  let listener: Server | undefined;

  const proxy: FaultProxy = {
    url: urlWith(target.url, { port }),
    port,
    get connections() {
      return links.size;
    },
    roundTrips: 0,
    latencyMs: options.latencyMs ?? 0,
    retarget: (next) => void (current = next),
    cut: () => links.forEach((each) => each.cut()),
    refuse() {
      listener?.close();
      listener = undefined;
    },
    async accept() {
      if (listener) return;
      listener = createServer({ allowHalfOpen: true }, (client) => {
        const joined = link(client, Number(new URL(current.url).port), {
          latencyMs: () => proxy.latencyMs,
          onRoundTrip: () => proxy.roundTrips++,
          onClose: () => links.delete(joined),
          trap(sql, message) {
            const index = traps.findIndex(({ match }) =>
              typeof match === "string"
                ? sql.includes(match) || message.includes(match)
                : sql.search(match) >= 0
            );
            return index < 0 ? undefined : traps.splice(index, 1)[0].done;
          },
        });
        links.add(joined);
        if (freezeNew) joined.freeze();
      });
      await once(listener.listen(port, "127.0.0.1"), "listening");
    },
    freeze(which = "all") {
      freezeNew = which === "all";
      links.forEach((each) => each.freeze());
    },
    thaw() {
      freezeNew = false;
      links.forEach((each) => each.thaw());
    },
    dropReply: (match = /(^|;)\s*commit\b/i, signal) =>
      new Promise((done) => {
        const trap = { match, done };
        traps.push(trap);
        signal?.addEventListener("abort", () => {
          if (traps.includes(trap)) traps.splice(traps.indexOf(trap), 1)[0].done(false);
        });
      }),
    [Symbol.asyncDispose]() {
      proxy.refuse();
      proxy.cut();
      release();
      return Promise.resolve();
    },
  };
  await proxy.accept();
  return proxy;
}
