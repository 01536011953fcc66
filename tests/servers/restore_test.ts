import { assertEquals } from "@std/assert";
import { replayProjection } from "@tidemark/postgres";
import { hasLocalServers, startProxy, startServer } from "../../tools/faults/mod.ts";
import { record } from "../projection/setup.ts";
import { open } from "../store/setup.ts";
import { testDatabase, unwrap, unwrapErr } from "../support/mod.ts";
import { added, intercept, range, recorder, subscribe, supervise, system } from "./setup.ts";

Deno.test(
  "with a source that is restored or crashes",
  { ignore: !hasLocalServers },
  async ({ step }) => {
    // So that a crash loses what no commit has flushed.
    await using server = await startServer({ settings: { wal_writer_delay: "10s" } });

    /** A store on that server, reached through a proxy, and a destination that stays up. */
    async function setup() {
      const stack = new AsyncDisposableStack();
      const db = stack.use(await testDatabase({ server }));
      const proxy = stack.use(await startProxy(db));
      const model = stack.use(await testDatabase());
      const t = stack.use(system({ source: proxy.url, destination: model.url }));
      await t.migrate();
      return Object.assign(stack, { t, db, proxy });
    }

    await step(
      "after pg_dump into a new cluster, the rest and new events arrive once",
      async () => {
        await using db = await testDatabase({ server });
        await using old = system({ source: db.url, destination: db.url });
        await old.migrate();
        await old.add(range(1, 5));
        unwrap(await old.catchUp());
        {
          await using listener = await subscribe(old.store);
          await listener.saved(5);
        }
        await old.add(range(6, 10));

        await using other = await startServer();
        const url = await server.dumpInto(other, db.name);
        await using t = system({ source: url, destination: url });
        await using _runner = supervise(t.run);
        await using listener = await subscribe(t.store);
        await t.add([11, 12]);
        await t.projected(range(1, 12));
        await listener.saved(12);
        assertEquals(listener.handled, range(6, 12));
      },
    );

    await step("restored to before progress and grown past it, it is SourceRewound", async () => {
      await using parts = await setup();
      const { t, db, proxy } = parts;
      await t.add([1, 2]);
      const backup = await server.backup();
      await t.add([3, 4]);
      await using runner = supervise(t.run, { retry: { maxAttempts: 1000, maxDelayMs: 50 } });
      await t.projected([1, 2, 3, 4]);

      // The runner sees nothing of the new log until that is longer than the old.
      proxy.refuse();
      await server.restore(backup);
      await using direct = system({ source: db.url, destination: db.url });
      await direct.from`select setval('tidemark.positions', 2)`;
      assertEquals((await direct.add([13, 14, 15])).position, 5);
      await proxy.accept();
      const { halts } = unwrapErr(await runner.result, "Halted");
      assertEquals(halts.map(({ kind }) => kind), ["SourceRewound"]);
      assertEquals(runner.notices.filter(({ change }) => change === "Taken").length, 1);

      assertEquals(unwrapErr(await t.catchUp(), "SourceRewound").position, 4);
      assertEquals([await t.effects(), await t.position()], [[1, 2, 3, 4], 4]);

      // The events that reused positions 3 and 4 have never been seen, so they are no replay.
      const flags = [];
      const flagging = recorder({
        apply: (event, { tx, replaying }) => (flags.push(replaying), record(tx, event)),
      });
      unwrap(await replayProjection(flagging, t.run));
      assertEquals(await t.effects(), [1, 2, 13, 14, 15]);
      assertEquals(flags, [true, true, false, false, false]);
    });

    await step(
      "a copy that lacks an earlier event, which committed later, is SourceRewound",
      async () => {
        await using parts = await setup();
        const { t } = parts;
        const late = await open(t.from);
        unwrap(await t.store.append(added([1], "late"), { tx: late.tx }));
        await t.add([2]);
        const backup = await server.backup();
        await late.commit();
        await using runner = supervise(t.run);
        await t.projected([1, 2]);

        await server.restore(backup);
        assertEquals(unwrapErr(await runner.result, "Halted").halts[0].kind, "SourceRewound");
        await t.add([3]);
        unwrapErr(await t.catchUp(), "SourceRewound");
        assertEquals(await t.effects(), [1, 2]);
      },
    );

    await step(
      "a crash between a horizon and its pages skips nothing on reused positions",
      async () => {
        await using parts = await setup();
        const { t, db } = parts;
        await t.add([1]);
        // Readers see this commit, and the crash undoes it.
        await t.from.begin(async (tx) => {
          unwrap(await t.store.append(added([98, 99]), { tx }));
          await tx`set local synchronous_commit = off`;
        });

        let late;
        let reads = 0;
        const source = intercept(t.run.source, "read", async () => {
          if (++reads > 1) return;
          await server.crash();
          await server.start();
          assertEquals((await db.sql`select max(position)::int from tidemark.events`)[0].max, 1);
          // Under the old horizon of 3, position 3 is now committed while position 2 is still open.
          await db.sql`select setval('tidemark.positions', 1)`;
          late = await open(db.sql);
          unwrap(await t.store.append(added([2], "late"), { tx: late.tx }));
          assertEquals((await t.add([3])).position, 3);
        });
        unwrapErr(await t.catchUp({ source, blockedTimeoutMs: 0 }), "SourceBlocked");
        assertEquals(await t.effects(), [1]);
        await late.commit();
        unwrap(await t.catchUp());
        assertEquals(await t.effects(), [1, 2, 3]);
      },
    );
  },
);
