import { Buffer } from "node:buffer";
import { connect, type Socket } from "node:net";
import { setImmediate } from "node:timers";
import { asksForEncryption, framer, statementReader, typeOf } from "./wire.ts";

/** One client's connection through the proxy. */
export interface Link {
  freeze(): void;
  thaw(): void;
  cut(): void;
}

export interface LinkHooks {
  latencyMs(): number;
  onRoundTrip(): void;
  /** Gives a callback if this statement's reply is to be dropped. It hears whether one came. */
  trap(sql: string, message: Buffer): ((dropped: boolean) => void) | undefined;
  onClose(): void;
}

/** Joins an accepted socket to the server on a loopback port. */
export function link(client: Socket, port: number, hooks: LinkHooks): Link {
  const server = connect({ host: "127.0.0.1", port, allowHalfOpen: true });
  const toServer = outbox(server, () => 0);
  // One timer for the whole round trip, because timers are no finer than a millisecond.
  const toClient = outbox(client, hooks.latencyMs);
  const [fromClient, fromServer] = [framer("client"), framer("server")];
  const statementIn = statementReader();

  // The server answers start-up, and each Query or Sync, with one ReadyForQuery, in order.
  let asked = 1;
  let answered = 0;
  let serverSpokeLast = true;
  let trapped: { after: number; done(dropped: boolean): void } | undefined;

  client.on("data", (chunk: Buffer) => {
    if (serverSpokeLast) hooks.onRoundTrip();
    serverSpokeLast = false;
    toServer.send(
      fromClient(chunk).filter((message) => {
        if (asksForEncryption(message)) return toClient.send([Buffer.from("N")]);
        if (trapped && asked > trapped.after) return false;
        const sql = statementIn(message);
        const done = sql === undefined || trapped ? undefined : hooks.trap(sql, message);
        if (done) trapped = { after: asked, done };
        if ("QS".includes(typeOf(message))) asked++;
        return true;
      }),
    );
  });

  server.on("data", (chunk: Buffer) => {
    serverSpokeLast = true;
    toClient.send(
      fromServer(chunk).filter((message) => {
        const dropped = trapped !== undefined && answered >= trapped.after;
        if (typeOf(message) === "Z") answered++;
        return !dropped;
      }),
    );
    // Closing only now means that the statement has finished when the client learns of the loss.
    if (trapped && answered > trapped.after) server.destroy();
  });

  let open = 2;
  for (const [socket, toPeer] of [[client, toServer], [server, toClient]] as const) {
    socket.setNoDelay(true);
    socket.on("error", () => {}); // "close" follows.
    socket.on("end", toPeer.close);
    socket.on("close", () => {
      toPeer.close();
      if (socket === server) trapped?.done(answered > trapped.after);
      if (--open === 0) hooks.onClose();
    });
  }

  const both = [toServer, toClient];
  return {
    freeze: () => both.forEach((side) => side.hold(true)),
    thaw: () => both.forEach((side) => side.hold(false)),
    cut: () => both.forEach((side) => side.destroy()),
  };
}

/** What is on its way to one socket. The close queues behind the data, so a freeze holds it too. */
function outbox(socket: Socket, delayMs: () => number) {
  const queue: { due: number; data?: Buffer }[] = [];
  let held = false;
  let timer: ReturnType<typeof setTimeout> | undefined;

  function flush(): void {
    clearTimeout(timer);
    while (!held && queue.length > 0) {
      // A timer fires about a millisecond late, so the last one is spent turning the event loop.
      const wait = queue[0].due - performance.now();
      if (wait > 1.5) return void (timer = setTimeout(flush, Math.round(wait) - 1));
      if (wait > 0) return void setImmediate(flush);
      const { data } = queue.shift()!;
      if (!socket.writable) continue;
      if (data) socket.write(data);
      else socket.end(() => socket.destroy());
    }
  }

  function push(data?: Buffer): void {
    if (socket.destroyed) return;
    queue.push({ due: performance.now() + delayMs(), data });
    flush();
  }

  return {
    send(messages: Buffer[]): void {
      if (messages.length > 0) push(Buffer.concat(messages));
    },
    close: () => push(),
    hold(on: boolean): void {
      held = on;
      flush();
    },
    destroy(): void {
      queue.length = 0;
      clearTimeout(timer);
      socket.destroy();
    },
  };
}
