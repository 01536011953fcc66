import postgres from "postgres";
import { adoptTable, projectionStore, runProjection } from "../../mod.ts";
import { must, totalsProjector } from "../contenders/tidemark.ts";
import { longestStepDuring, rate, timeBox } from "../measure.ts";
import type { Bench, Trial } from "../scenario.ts";
import { expectSame, ITEM_ADDED, itemMaker, settle, USUAL_LOG } from "../workload.ts";
import { catchUpRound } from "./consuming.ts";
import { type ForeignTable, loadForeign } from "./foreign_tables.ts";

/** Numbers a table's history while a writer inserts: by adoption, or by one `INSERT … SELECT`. */
export function backfilling(table: ForeignTable, events: number, how: "adopt" | "bare"): Trial {
  return async (bench) => {
    const { admin } = bench;
    const { layout, key, order } = table;
    const log = await loadForeign(bench, table, events);
    const sql = postgres(bench.url);
    const adopted = adoptTable(sql, { layout });
    const insert = plainWriter(bench, table);

    async function numberPlainly(): Promise<void> {
      await sql.unsafe(`
        create schema tidemark;
        create table tidemark.numbered as select 0::bigint as position, ${key} as key,
          stream_id as stream, ${layout.columns.version} as version from ${layout.table} limit 0;
        alter table tidemark.numbered add primary key (position);
        create index on tidemark.numbered (stream, version);
        insert into tidemark.numbered
        select row_number() over (order by ${order}), ${key}, stream_id, ${layout.columns.version}
        from ${layout.table}`);
    }

    return async () => {
      const { value, longestMs } = await longestStepDuring(
        insert,
        () =>
          rate(bench, "rows", async () => {
            if (how === "adopt") must(await adopted.migrate());
            else await numberPlainly();
            return log.events;
          }),
      );
      const [{ inOrder }] = await admin`
        select count(*)::int as "inOrder" from (
          select version, row_number() over (partition by stream order by position) as place
          from tidemark.numbered where stream like 'sku-%'
        ) numbered where version = place`;
      expectSame("old rows numbered in stream order", inOrder, log.events);

      if (how === "adopt") {
        await checkAllNumbered(bench, table);
        must(await adopted.remove());
      }
      await admin.unsafe(`drop schema if exists tidemark cascade;
        delete from ${layout.table} where stream_id like 'live-%'`);
      await settle(admin);
      return { ...value, "longest insert ms": longestMs };
    };
  };
}

/** Inserts rows one to a transaction by plain SQL, into a table that is adopted or is not. */
export function inserting(table: ForeignTable, how: "adopted" | "plain"): Trial {
  return async (bench) => {
    await loadForeign(bench, table, 10_000);
    if (how === "adopted") must(await adoptTable(bench.admin, { layout: table.layout }).migrate());
    const writers = Array.from({ length: 8 }, () => plainWriter(bench, table));

    async function insertsPerSecond(count: number): Promise<number> {
      const figures = await rate(bench, "inserts", async () => {
        const goOn = timeBox(bench, 400);
        let inserts = 0;
        await Promise.all(
          writers.slice(0, count).map(async (insert) => {
            for (; goOn(); inserts++) await insert();
          }),
        );
        return inserts;
      });
      return figures["inserts/s"];
    }

    return async () => {
      const figures = {
        "µs/insert, 1 writer": 1e6 / await insertsPerSecond(1),
        "inserts/s, 8 writers": await insertsPerSecond(writers.length),
      };
      if (how === "adopted") await checkAllNumbered(bench, table);
      return figures;
    };
  };
}

/** Folds an adopted table, the kind of projector on which the source's speed tells most. */
export function catchingUpAdopted(table: ForeignTable, events: number): Trial {
  return async (bench) => {
    const log = await loadForeign(bench, table, events);
    const sql = postgres(bench.url);
    const [adopted, destination] = [
      adoptTable(sql, { layout: table.layout }),
      projectionStore(sql),
    ];
    must(await adopted.migrate());
    must(await destination.migrate());
    await settle(bench.admin);
    const source = adopted.source("bench");
    return catchUpRound(bench, log, async (signal) => {
      must(await runProjection(totalsProjector("fold"), { source, destination, signal }));
      return { events: log.events };
    });
  };
}

/** Gives an insert of one row, on a connection and in a stream of its own. */
function plainWriter(bench: Bench, table: ForeignTable): () => PromiseLike<unknown> {
  const sql = postgres(bench.url, { max: 1 });
  const stream = `live-${crypto.randomUUID()}`;
  const item = itemMaker(USUAL_LOG);
  const text = table.insert(`(values (gen_random_uuid(), $1::text, $2::bigint, '${ITEM_ADDED}',
    $3::text)) given (id, stream, version, type, data)`);
  let version = 0;
  return () =>
    sql.unsafe(text, [stream, ++version, JSON.stringify(item(version))], { prepare: true });
}

async function checkAllNumbered({ admin }: Bench, { layout }: ForeignTable): Promise<void> {
  const [{ rows, numbered }] = await admin`
    select (select count(*) from ${admin(layout.table)}) as rows,
      (select count(*) from tidemark.numbered) as numbered`;
  expectSame("rows numbered", numbered, rows);
}
