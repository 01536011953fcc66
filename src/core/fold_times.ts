import { type Codec, refuse, storableText } from "./fold_codec.ts";

/** A column of type `date`, `timestamp` or `timestamptz`. */
export interface TimeColumn {
  readonly type: string;
  /** How many digits of a second it keeps. */
  readonly precision: number;
  readonly array: boolean;
}

interface Moment {
  readonly ms: number;
  /** The fourth to sixth digits of the second. */
  readonly micros: string;
}

const ISO =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,6})0*)? ?(Z|([+-])(\d\d):?(\d\d)?:?(\d\d)?)?)?$/;
const FIRST = Date.parse("0001-01-01T00:00:00Z");
const LAST = Date.parse("9999-12-31T23:59:59.999Z");
const DAY_MS = 86_400_000;

/** For a time column held as a `Date`. A column without a time zone is taken to be in UTC. */
export function dateCodec(column: TimeColumn): Codec {
  return {
    encode(value, before) {
      if (!(value instanceof Date)) refuse("is not a Date");
      const ms = value.getTime();
      // A Date cannot show microseconds, so a time that `evolve` left alone keeps its own.
      if (before && /\.\d{4}/.test(before) && momentOf(before).ms === ms) return before;
      return stored(column, { ms, micros: "000" });
    },
    decode(text) {
      const { ms, micros } = momentOf(text);
      if (column.array && micros !== "000") refuse("has microseconds, which a Date would lose");
      return new Date(ms);
    },
  };
}

/** For a time column held as ISO 8601 text. It is read back as `toISOString` would print it. */
export function isoCodec(column: TimeColumn): Codec {
  const infinite = (text: string): boolean => text === "infinity" || text === "-infinity";
  return {
    encode(value) {
      const text = storableText(value);
      if (infinite(text)) return text;
      const moment = momentOf(text);
      if (moment.zoned !== (column.type === "timestamptz")) {
        refuse(moment.zoned ? "has a time zone, which would be lost" : "has no time zone");
      }
      return stored(column, moment);
    },
    decode: (text) => infinite(text) ? text : printed(column, momentOf(text)),
  };
}

function stored(column: TimeColumn, moment: Moment): string {
  const { ms, micros } = moment;
  const text = printed(column, moment);
  const exact = column.type === "date"
    ? ms % DAY_MS === 0 && micros === "000"
    : ms % 10 ** Math.max(3 - column.precision, 0) === 0 &&
      Number(micros) % 10 ** (6 - column.precision) === 0;
  return exact ? text : refuse("would be rounded");
}

function printed({ type }: TimeColumn, { ms, micros }: Moment): string {
  if (!(ms >= FIRST && ms <= LAST)) refuse("is not a time in the years 1 to 9999");
  const iso = new Date(ms).toISOString();
  if (type === "date") return iso.slice(0, 10);
  return iso.slice(0, -1) + (micros === "000" ? "" : micros) + (type === "timestamptz" ? "Z" : "");
}

function momentOf(text: string): Moment & { readonly zoned: boolean } {
  const [, day, time = "00:00", second = ":00", fraction = "", zone, sign, h = 0, m = 0, s = 0] =
    ISO.exec(text) ?? refuse("is not an ISO 8601 time with at most six decimals");
  const local = Date.parse(`${day}T${time}${second}Z`);
  // Date.parse rolls 30 February over into March.
  if (new Date(local).getUTCDate() !== Number(day.slice(8))) refuse("is not in the calendar");
  const offset = (Number(h) * 3600 + Number(m) * 60 + Number(s)) * (sign === "-" ? -1000 : 1000);
  const digits = fraction.padEnd(6, "0");
  const ms = local - offset + Number(digits.slice(0, 3));
  return { ms, micros: digits.slice(3), zoned: zone !== undefined };
}
