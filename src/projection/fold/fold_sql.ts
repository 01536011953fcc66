import { type Column, TIME_TYPES } from "../../core/fold_column.ts";
import type { Layout } from "../../core/fold_layout.ts";
import { identifier } from "../../postgres/query.ts";
import { fingerprintOf } from "./inspect_table.ts";

/** Ways to write rows. The first parameter finds the row, and the others are its cells. */
export interface WriteSql {
  readonly insert: string;
  readonly update: string;
  readonly delete: string;
}

/** A fold's statements. */
export interface FoldSql {
  /** Gives the table's fingerprint. */
  readonly fingerprint: string;
  /** Locks the rows of an array of keys. Gives each one's place in it, address and cells. */
  readonly lock: string;
  /** Writes one row, found by its key. */
  readonly one: WriteSql;
  /** Writes many rows, from an array for each parameter. Existing ones are found by address. */
  readonly many: WriteSql;
  /** Takes what `many.insert` does, and tells if a check refuses any. Absent if none can. */
  readonly audit: string | undefined;
  /** Takes an array for each opaque field, and tells for each if a value would be respelt. */
  readonly spelling: string;
}

/**
 * Settings for the rest of the transaction. A plan made while the table was empty would otherwise
 * scan it for as long as the statement stays prepared; the last two fix how values are printed.
 */
export const SETTINGS: string = "select " + Object.entries({
  enable_seqscan: "off",
  enable_hashjoin: "off",
  enable_mergejoin: "off",
  jit: "off",
  extra_float_digits: "3",
  bytea_output: "hex",
}).map(([name, value]) => `set_config('${name}', '${value}', true)`).join(", ");

/** Writes out the statements for a layout. */
export function foldSql(layout: Layout): FoldSql {
  const { table: { sql: table }, key, fields } = layout;
  const columns = [key, ...fields.map(({ column }) => column)];
  const names = columns.map(({ name }) => identifier(name));
  const rows = unnest(columns.length);
  const fromArrays = columns.map((column, at) => cast(`v.c${at}`, column));
  const fromScalars = columns.map((column, at) => cast(`$${at + 1}`, column));
  const insert = (source: string): string =>
    `insert into ${table} (${names}) ${source} on conflict (${names[0]}) do nothing`;
  // With no fields there is nothing to set, but the statement must still be one.
  const update = (values: string[]): string =>
    `update ${table} t set ${
      names.slice(1).map((name, at) => `${name} = ${values[at + 1]}`).join() ||
      `${names[0]} = t.${names[0]}`
    }`;
  const byKey = `t.${names[0]} = $1::${key.base}`;
  return {
    fingerprint: `select ${fingerprintOf("$1::regclass")}`,
    lock: lockSql(layout),
    one: {
      insert: insert(`values (${fromScalars})`),
      update: `${update(fromScalars)} where ${byKey}`,
      delete: `delete from ${table} t where ${byKey}`,
    },
    // A locked row cannot move, so its address holds. Inserts take their locks in key order too.
    many: {
      insert: insert(`select ${fromArrays} from ${rows} order by 1`),
      update: `${update(fromArrays)} from ${rows} where t.ctid = v.c0::tid`,
      delete: `delete from ${table} where ctid = any ($1::tid[])`,
    },
    audit: auditSql(layout, columns, fromArrays),
    spelling: spellingSql(layout),
  };
}

// Rows are locked in key order, so that writers who do the same cannot deadlock with us. A row that
// the snapshot has and the lock misses comes back without an address: it was deleted while we
// waited, and may have been inserted again where this snapshot cannot see it.
function lockSql({ table: { sql: table }, key, fields }: Layout): string {
  const cells = fields.map(({ column }) => `, ${printed(column)} collate "C"`).join("");
  const row = `from ${table} t where t.${identifier(key.name)} = wanted.key`;
  return `select wanted.place, locked.* from (
      select ${cast("key", key, key.base)} as key, place
      from unnest($1::text[]) with ordinality as keys (key, place) order by 1
    ) wanted
    left join lateral (select t.ctid as address ${cells} ${row} for no key update) locked on true
    where locked.address is not null or (select true ${row})`;
}

// Counting a value makes the server work it out, which is all that a domain or a predicate needs
// in order to raise its error.
function auditSql({ table }: Layout, columns: Column[], values: string[]): string | undefined {
  const evaluated = [
    ...columns.filter(({ domain }) => domain).map(({ name }) => identifier(name)),
    ...table.indexes.flatMap(({ predicate }) => predicate?.sql ?? []),
  ];
  if (evaluated.length + table.checks.length === 0) return;
  const refused = ["false", ...table.checks.map(({ sql }) => `(${sql}) is false`)].join(" or ");
  return `select ${[`bool_or(${refused})`, ...evaluated.map((sql) => `count(${sql})`)]}
    from (select ${values} from ${unnest(columns.length)})
      as states (${columns.map(({ name }) => identifier(name))})`;
}

function spellingSql({ fields }: Layout): string {
  const differs = fields.filter(({ opaque }) => opaque).map(({ column }, at) => {
    const as = column.array ? "text[]" : "text";
    const reread = `format('%s', v.c${at}::${column.declared})`;
    return `bool_or(${reread}::${as} <> v.c${at}::${as}) filter (where v.c${at} is not null)`;
  });
  return `select ${differs} from ${unnest(differs.length)}`;
}

function unnest(count: number): string {
  const places = Array.from({ length: count }, (_, at) => at);
  return `unnest(${places.map((at) => `$${at + 1}::text[]`)}) as v (${
    places.map((at) => `c${at}`)
  })`;
}

function cast(text: string, column: Column, type: string = column.declared): string {
  return `${text}::${type}${column.collation === null ? "" : ` collate ${column.collation}`}`;
}

// Always text: a prepared statement fails if its result's type changes with the table. `concat`
// prints a value as the server would send it, and JSON prints times whatever DateStyle says.
function printed({ name, builtin, array }: Column): string {
  const value = `t.${identifier(name)}`;
  if (TIME_TYPES.includes(builtin)) {
    return array
      ? `translate(to_json(${value})::text, '[]', '{}')`
      : `(to_json(${value}) #>> '{}')`;
  }
  const widened = builtin === "float4" ? `${value}::float8${array ? "[]" : ""}` : value;
  return `case when num_nulls(${value}) = 0 then concat(${widened}) end`;
}
