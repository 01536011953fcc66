import { err, ok, type Result } from "neverthrow";

/** The deepest nesting of arrays and objects in an event. */
export const MAX_DEPTH = 200;

/** The most bytes of JSON in an event's data and metadata together. */
export const MAX_EVENT_BYTES = 8 * 1024 * 1024;

/** Why a value cannot be stored. */
export interface NotJson {
  /** From the value down to the fault, such as `.items[0]`. */
  readonly path: string;
  /** The fault, without the value. */
  readonly reason: string;
}

/** A value as JSON. */
export interface Json {
  /** The text. */
  readonly text: string;
  /** Whether properties that held `undefined` were left out. */
  readonly trimmed: boolean;
}

interface Walk {
  readonly above: unknown[];
  /** No more than the text will take. It ends a walk over shared branches before it explodes. */
  size: number;
  trimmed: boolean;
  negativeZero: boolean;
}

/** Why an event is refused for its size. */
export const TOO_LARGE = "is larger than the 8 MiB that an event may have";

/** Gives JSON that parses back to an equal value, or says where JSON would change it. */
export function toJson(value: unknown): Result<Json, NotJson> {
  const walk: Walk = { above: [], size: 0, trimmed: false, negativeZero: false };
  try {
    const fault = faultIn(value, walk);
    if (walk.size > MAX_EVENT_BYTES) return err({ path: "", reason: TOO_LARGE });
    if (fault !== undefined) return err(fault);
    const text = walk.negativeZero ? keepingSigns(value) : JSON.stringify(value);
    return ok({ text, trimmed: walk.trimmed });
  } catch {
    return err({ path: "", reason: "has a getter that throws" });
  }
}

/** Whether a value is an object literal, from this realm or another. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return true;
  return Object.getPrototypeOf(prototype) === null && prototype.constructor?.name === "Object";
}

function faultIn(value: unknown, walk: Walk): NotJson | undefined {
  walk.size += typeof value === "string" ? value.length + 2 : 1;
  if (walk.size > MAX_EVENT_BYTES) return here(TOO_LARGE);
  if (typeof value === "string" || typeof value === "boolean" || value === null) return;
  if (typeof value === "number") {
    walk.negativeZero ||= Object.is(value, -0);
    return Number.isFinite(value) ? undefined : unfit(`${value}`);
  }
  if (typeof value !== "object") return unfit(value === undefined ? value : `a ${typeof value}`);
  if (walk.above.includes(value)) return here("contains itself");
  if (walk.above.length === MAX_DEPTH) return here(`is nested more than ${MAX_DEPTH} levels deep`);
  walk.above.push(value);
  const fault = Array.isArray(value) ? faultInArray(value, walk) : faultInObject(value, walk);
  walk.above.pop();
  return fault;
}

function faultInArray(items: unknown[], walk: Walk): NotJson | undefined {
  for (let index = 0; index < items.length; index++) {
    const fault = faultIn(items[index], walk);
    if (fault !== undefined) return { ...fault, path: `[${index}]${fault.path}` };
  }
  if ("toJSON" in items || Object.keys(items).length > items.length) {
    return unfit("an array with named properties");
  }
}

function faultInObject(object: object, walk: Walk): NotJson | undefined {
  if (!isPlainObject(object)) return unfit(`an instance of ${object.constructor?.name}`);
  for (const symbol of Object.getOwnPropertySymbols(object)) {
    if (Object.propertyIsEnumerable.call(object, symbol)) {
      return unfit("an object with symbol keys");
    }
  }
  for (const key of Object.keys(object)) {
    const item = object[key];
    // An optional property reads the same whether it is absent or undefined.
    if (item === undefined) walk.trimmed = true;
    else {
      walk.size += key.length;
      const fault = faultIn(item, walk);
      if (fault !== undefined) return { ...fault, path: `.${key}${fault.path}` };
    }
  }
}

function here(reason: string): NotJson {
  return { path: "", reason };
}

function unfit(what: string | undefined): NotJson {
  return here(`is ${what}, which JSON cannot hold`);
}

// JSON has -0, but JSON.stringify writes it as 0.
function keepingSigns(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(keepingSigns).join()}]`;
  if (!isPlainObject(value)) return Object.is(value, -0) ? "-0" : JSON.stringify(value);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${entries.map(([key, item]) => `${JSON.stringify(key)}:${keepingSigns(item)}`).join()}}`;
}
