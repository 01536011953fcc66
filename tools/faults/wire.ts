// Just enough of PostgreSQL's wire protocol for the proxy to tell statements and replies apart.
import { Buffer } from "node:buffer";

/** Cuts a byte stream into whole messages. A client's first message has no type byte. */
export function framer(side: "client" | "server"): (chunk: Buffer) => Buffer[] {
  let lengthAt = side === "client" ? 0 : 1;
  let held: Buffer[] = [];
  let missing = 0;
  return (chunk) => {
    held.push(chunk);
    if ((missing -= chunk.length) > 0) return [];
    let rest = held.length === 1 ? chunk : Buffer.concat(held);
    const messages = [];
    for (;;) {
      const size = rest.length < 5 ? 5 : lengthAt + rest.readUInt32BE(lengthAt);
      if ((missing = size - rest.length) > 0) break;
      const message = rest.subarray(0, size);
      messages.push(message);
      rest = rest.subarray(size);
      if (!asksForEncryption(message)) lengthAt = 1;
    }
    held = rest.length > 0 ? [rest] : [];
    return messages;
  };
}

/** Whether this is an SSLRequest or a GSSENCRequest. */
export function asksForEncryption(message: Buffer): boolean {
  return message.length === 8 && message[0] === 0 &&
    [80877103, 80877104].includes(message.readUInt32BE(4));
}

/** A message's type letter. */
export function typeOf(message: Buffer): string {
  return String.fromCharCode(message[0]);
}

/**
 * Gives the SQL that a client message runs, if any. A prepared statement's text crosses the wire
 * only once, so each connection needs a reader of its own to remember it.
 */
export function statementReader(): (message: Buffer) => string | undefined {
  const prepared = new Map<string, string>();
  return (message) => {
    const type = typeOf(message);
    if (!"QPB".includes(type)) return undefined;
    const firstEnd = message.indexOf(0, 5);
    const first = message.toString("utf8", 5, firstEnd);
    if (type === "Q") return first;
    const second = message.toString("utf8", firstEnd + 1, message.indexOf(0, firstEnd + 1));
    if (type === "B") return prepared.get(second);
    prepared.set(first, second);
  };
}
