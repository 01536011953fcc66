import type { GenericSchema } from "valibot";
import {
  arrayCodec,
  booleanCodec,
  boundedCodec,
  bytesCodec,
  type Codec,
  enumCodec,
  stringCodec,
  uuidCodec,
} from "./fold_codec.ts";
import { jsonCodec } from "./fold_json.ts";
import {
  doubleCodec,
  integerCodec,
  numericCodec,
  realCodec,
  shortestDecimal,
} from "./fold_numbers.ts";
import { dateCodec, isoCodec } from "./fold_times.ts";

/** A column, as the catalog describes it. */
export interface Column {
  readonly name: string;
  /** Its type as SQL, such as `numeric(10,2)[]`. */
  readonly declared: string;
  /** The type under any domain and array, as SQL. */
  readonly base: string;
  /** That type's short name, if it is built in. */
  readonly builtin: string | null;
  readonly typmod: number;
  readonly labels: readonly string[] | null;
  readonly array: boolean;
  readonly domain: boolean;
  /** Its collation as SQL, and whether that tells all different strings apart. */
  readonly collation: string | null;
  readonly deterministic: boolean;
  readonly notNull: boolean;
  readonly hasDefault: boolean;
  /** Whether its default is a sequence or a random UUID. */
  readonly fresh: boolean;
  /** Whether only the server may write it. */
  readonly generated: boolean;
  readonly computed: boolean;
}

/** A codec, and whether only the server can tell how it spells the type's values. */
export interface Fit {
  readonly codec: Codec;
  readonly opaque?: boolean;
}

/** The parts of valibot's schemas that tell what they take. */
interface Shape {
  readonly type: string;
  readonly wrapped?: Shape;
  readonly options?: readonly unknown[];
  readonly literal?: unknown;
  readonly item?: Shape;
  readonly items?: readonly Shape[];
  readonly value?: Shape;
  readonly entries?: Record<string, Shape>;
}

/** The built-in types that hold times. */
export const TIME_TYPES: readonly unknown[] = ["date", "timestamp", "timestamptz"];

const INTEGER_BITS: Record<string, number> = { int2: 16, int4: 32, int8: 64 };
const NOT_JSON = ["date", "bigint", "map", "set", "instance", "blob", "file", "symbol", "function"];

/** Finds how a column holds a field's values, or gives `undefined` when it cannot. */
export function fitField(column: Column, field: GenericSchema): Fit | undefined {
  const shapes = alternatives(field);
  if (!column.array) return fitShapes(column, shapes);
  const items = shapes.map((shape) => sortOf(shape) === "unknown" ? shape : shape.item);
  if (!items.every((item) => item !== undefined)) return;
  const fit = fitShapes(column, items.flatMap(alternatives));
  return fit && { ...fit, codec: arrayCodec(fit.codec) };
}

/** Finds the one spelling of each key, or gives `undefined` when only the server knows it. */
export function fitKey(column: Column): ((key: string) => string) | undefined {
  const { builtin, typmod, array, deterministic } = column;
  if (array || !deterministic || builtin === "json" || builtin === "jsonb") return;
  if (builtin === "numeric" && typmod < 0) return (key) => shortestDecimal(key);
  const fit = fitScalar(column, "string");
  return fit?.opaque || builtin === "bpchar" && typmod < 0 ? undefined : fit?.codec.encode;
}

function fitShapes(column: Column, shapes: readonly Shape[]): Fit | undefined {
  if (column.builtin === "json" || column.builtin === "jsonb") {
    return shapes.every(isJson) ? { codec: jsonCodec(column.builtin === "jsonb") } : undefined;
  }
  const [sort = "unknown", other] = new Set(shapes.map(sortOf));
  return other === undefined ? fitScalar(column, sort) : undefined;
}

function fitScalar(column: Column, sort: string): Fit | undefined {
  const { typmod, labels, array } = column;
  const type = column.builtin ?? "";
  // The first choice is for a schema that does not say, such as `v.unknown()`.
  const choose = (choices: Record<string, Codec>): Fit | undefined => {
    const codec = sort === "unknown" ? Object.values(choices)[0] : choices[sort];
    return codec && { codec };
  };
  if (labels !== null) return choose({ string: enumCodec(labels) });
  if (TIME_TYPES.includes(type)) {
    const time = { type, array, precision: typmod < 0 ? 6 : typmod };
    return choose({ date: dateCodec(time), string: isoCodec(time) });
  }
  switch (type) {
    case "int2":
    case "int4":
    case "int8":
      return choose({
        number: integerCodec(INTEGER_BITS[type], "number"),
        bigint: integerCodec(INTEGER_BITS[type], "bigint"),
        string: integerCodec(INTEGER_BITS[type], "string"),
      });
    case "numeric": {
      // The modifier packs the precision above a signed scale of 11 bits.
      const packed = typmod - 4;
      const limits = typmod < 0
        ? undefined
        : { precision: packed >> 16, scale: ((packed & 0x7ff) ^ 1024) - 1024 };
      return choose({
        string: numericCodec("string", limits),
        number: numericCodec("number", limits),
        bigint: numericCodec("bigint", limits),
      });
    }
    case "float4":
      return choose({ number: realCodec });
    case "float8":
      return choose({ number: doubleCodec });
    case "bool":
      return choose({ boolean: booleanCodec });
    case "bytea":
      return choose({ instance: bytesCodec });
    case "uuid":
      return choose({ string: uuidCodec });
    case "text":
    case "varchar":
    case "bpchar":
      return choose({
        string: typmod < 0 ? stringCodec() : boundedCodec(typmod - 4, type === "bpchar"),
      });
    default: {
      const fit = choose({ string: stringCodec() });
      return fit && { ...fit, opaque: true };
    }
  }
}

/** What a schema takes besides null and undefined, without its wrappers and unions. */
function alternatives(shape: Shape): Shape[] {
  const { type, wrapped, options = [] } = shape;
  if (wrapped !== undefined) return alternatives(wrapped);
  if (type === "null" || type === "undefined") return [];
  if (type === "literal") return [{ type: typeof shape.literal }];
  if (type === "picklist" || type === "enum") return options.map((each) => ({ type: typeof each }));
  return "options" in shape ? (options as Shape[]).flatMap(alternatives) : [shape];
}

function sortOf({ type }: Shape): string {
  return ["any", "custom", "lazy"].includes(type) ? "unknown" : type;
}

function isJson({ type, item, items = [], value, entries = {} }: Shape): boolean {
  const parts = [item, value, ...items, ...Object.values(entries)];
  return !NOT_JSON.includes(type) &&
    parts.every((part) => !part || alternatives(part).every(isJson));
}
