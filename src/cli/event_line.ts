import { printable } from "../core/describe.ts";
import type { StoredEvent } from "../core/event.ts";
import { paint } from "./terminal.ts";

/** An event as one safe line, for people or as JSON. */
export function eventLine(event: StoredEvent, json: boolean | undefined): string {
  if (json) return eventJson(event);
  const metadata = oneLine(event.metadata ?? "{}");
  return [
    paint(String(event.position).padStart(7), "dim"),
    paint(String(new Date(event.recordedAt).toJSON()), "dim"),
    `${paint(event.stream, "cyan")} v${event.version}`,
    paint(event.type, "bold"),
    paint(oneLine(event.data ?? "null")),
    ...metadata === "{}" ? [] : [paint(`metadata ${metadata}`, "dim")],
  ].join("  ");
}

/** An event as JSON. Its payloads are the stored text, since parsing would round big numbers. */
export function eventJson(event: StoredEvent): string {
  const { id, position, stream, version, type, recordedAt } = event;
  const head = { id, position, stream, version, type, recordedAt: new Date(recordedAt) };
  const payloads = [
    member("data", event.data ?? "null"),
    member("metadata", event.metadata ?? "{}"),
  ];
  return printable(`${JSON.stringify(head).slice(0, -1)},${payloads.join(",")}}`);
}

/** Any value as one safe line of JSON. */
export function jsonLine(value: unknown): string {
  return printable(JSON.stringify(value));
}

// An adopted table can hold a payload that is not JSON.
function member(name: string, text: string): string {
  return isJson(text)
    ? `"${name}":${oneLine(text)}`
    : `"${name}":null,"${name}Text":${JSON.stringify(text)}`;
}

// In JSON, a raw tab or line break can only stand between tokens.
function oneLine(text: string): string {
  return /[\t\n\r]/.test(text) && isJson(text) ? text.replace(/[\t\n\r][\t\n\r ]*/g, "") : text;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
