import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import type { Sql } from "postgres";
import * as v from "valibot";
import { type EventStore, type ProjectionStore, readStatus, runCommand } from "@tidemark/postgres";
import { Command, type events, order } from "./order.ts";
import { findOrder } from "./read_model.ts";

interface App {
  store: EventStore<typeof events>;
  destination: ProjectionStore;
  models: Sql;
}
type Reply = [status: number, body: object];

const MAX_BODY_BYTES = 4096;
const Key = v.pipe(v.string(), v.nonEmpty(), v.maxLength(100));
const Position = v.pipe(v.string(), v.digits(), v.transform(Number), v.safeInteger());

/**
 * - `POST /orders/<id>` takes a command and an `Idempotency-Key`, and gives a `position`.
 * - `GET /orders/<id>?after=<position>` gives the order, no older than that write.
 * - `GET /health` tells whether the model and the mail keep up.
 */
export async function route(app: App, request: IncomingMessage): Promise<Reply> {
  const url = new URL(request.url ?? "/", "http://localhost");
  if (url.pathname === "/health") return await health(app);
  const id = /^\/orders\/([\w-]{1,64})$/.exec(url.pathname)?.[1];
  if (id === undefined) return [404, { error: "NoSuchPath" }];
  if (request.method === "POST") return await command(app, `order-${id}`, request);
  if (request.method === "GET") return await query(app, `order-${id}`, url);
  return [405, { error: "MethodNotAllowed" }];
}

async function command({ store }: App, stream: string, request: IncomingMessage): Promise<Reply> {
  const key = request.headers["idempotency-key"];
  if (!v.is(Key, key)) return [400, { error: "InvalidIdempotencyKey" }];
  const length = request.headers["content-length"];
  if (length === undefined) return [411, { error: "LengthRequired" }];
  if (Number(length) > MAX_BODY_BYTES) return [413, { error: "TooLarge" }];
  const body = v.safeParse(Command, await json(request).catch(() => undefined));
  if (!body.success) return [400, { error: "InvalidCommand" }];

  const result = await runCommand(store, order, body.output, {
    streams: stream,
    // Keys are shared by the whole store, so the client's is narrowed to this order and action.
    idempotencyKey: `${stream}/${body.output.type}/${key}`,
  });
  if (result.isOk()) {
    return [body.output.type === "place" ? 201 : 200, { position: result.value.position }];
  }
  const { error } = result;
  if (error.kind !== "CommandRefused") return failure(error);
  return [error.refusal === "NoSuchOrder" ? 404 : 409, { error: error.refusal }];
}

async function query({ destination, models }: App, stream: string, url: URL): Promise<Reply> {
  const after = v.safeParse(Position, url.searchParams.get("after") ?? "0");
  if (!after.success) return [400, { error: "InvalidPosition" }];
  const seen = await destination.waitFor("orders", after.output);
  if (seen.isErr()) return failure(seen.error);
  const found = await findOrder(models, stream);
  return found === undefined ? [404, { error: "NoSuchOrder" }] : [200, found];
}

async function health({ store, destination }: App): Promise<Reply> {
  const status = await readStatus({ store, destination, maxLagSeconds: 30 });
  const healthy = status.isOk() && status.value.healthy;
  return [healthy ? 200 : 503, { healthy }];
}

/** 503 invites the client to send the same request again, which its key makes safe. */
function failure(error: { kind: string; message: string; transient?: boolean }): Reply {
  console.error(error.message);
  const passing = ["VersionConflict", "StreamLocked", "CommitIndeterminate", "WaitTimedOut"];
  return [error.transient || passing.includes(error.kind) ? 503 : 500, { error: error.kind }];
}
