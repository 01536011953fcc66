import { assert, assertEquals } from "@std/assert";
import { projectionStore, runProjection } from "@tidemark/postgres";
import { runFor } from "../../examples/timed_runner.ts";
import { startProxy } from "../../tools/faults/mod.ts";
import { gate, until, unwrap, unwrapErr } from "../support/mod.ts";
import { added, range, record, recorder, setup } from "./setup.ts";

const runners = {
  "runProjection": runProjection,
  "the example's timed runner": (projector, options) => runFor(60, projector, options),
};

for (const [name, run] of Object.entries(runners)) {
  Deno.test(`${name} applies each event once and in order, however often it runs`, async () => {
    await using t = await setup();
    await t.add(range(1, 1500));
    unwrap(await run(recorder(), t.run));
    const { position } = await t.add([1501]);
    unwrap(await run(recorder(), t.run));
    assertEquals(unwrap(await run(recorder(), t.run)).position, position);
    assertEquals(await t.effects(), range(1, 1501));
  });

  Deno.test(`${name} never passes an append that commits late`, async () => {
    await using t = await setup();
    using slow = gate();
    using older = gate();
    const a = t.sql.begin(async (tx) => {
      await tx`select pg_current_xact_id()`;
      await older.wait();
      unwrap(await t.store.append(added([2], "a"), { tx }));
    });
    await older.reached;
    const b = t.sql.begin(async (tx) => {
      unwrap(await t.store.append(added([1], "b"), { tx }));
      await slow.wait();
    });
    await slow.reached;
    older.open();
    await a;
    await run(recorder(), { ...t.run, blockedTimeoutMs: 30 });
    assertEquals(await t.effects(), []);
    slow.open();
    await b;
    unwrap(await run(recorder(), t.run));
    assertEquals(await t.effects(), [1, 2]);
  });

  Deno.test(`${name} writes nothing once its backend is killed in mid-apply`, async () => {
    await using t = await setup();
    await t.add([1, 2, 3]);
    using paused = gate();
    let secondWrite;
    const first = run(
      recorder({
        async apply(event, { tx }) {
          await record(tx, event);
          if (event.data.n !== 2) return;
          await paused.wait();
          secondWrite = await record(tx, event).then(() => "accepted", () => "rejected");
        },
      }),
      t.run,
    );
    await paused.reached;
    await t.sql`select pg_terminate_backend(${await t.leaderPid()}, 10000)`;
    unwrap(await run(recorder(), t.run));
    paused.open();
    unwrapErr(await first, "LeadershipLost");
    assertEquals(secondWrite, "rejected");
    assertEquals(await t.effects(), [1, 2, 3]);
  });

  Deno.test(`${name} is exact after the reply to its COMMIT is lost`, async () => {
    await using t = await setup();
    await t.add([1, 2, 3]);
    await using proxy = await startProxy(t.db);
    const destination = projectionStore(t.db.connect({}, proxy));
    const apply = (event, { tx }) => {
      if (event.data.n === 3) proxy.dropReply();
      return record(tx, event);
    };
    unwrapErr(await run(recorder({ apply }), { ...t.run, destination }), "CommitIndeterminate");
    await until(async () => !await t.leaderPid());
    unwrap(await run(recorder(), t.run));
    assertEquals(await t.effects(), [1, 2, 3]);
  });

  Deno.test(`${name} stays exact when runners race under concurrent writers`, async () => {
    await using t = await setup();
    let writing = true;
    const writers = Promise.all(
      range(0, 3).map(async (writer) => {
        for (const n of range(1, 40)) {
          await t.sql.begin((tx) =>
            t.store.append(added([writer * 100 + n], `w${writer}`), { tx })
          );
        }
      }),
    ).finally(() => writing = false);
    await Promise.all(
      range(1, 3).map(async () => {
        while (writing) {
          const result = await run(recorder(), t.run);
          if (result.isErr()) unwrapErr(result, "LeadershipBusy");
        }
      }),
    );
    await writers;
    await until(async () => (await run(recorder(), t.run)).isOk());
    const effects = await t.effects();
    for (const writer of range(0, 3)) {
      const own = effects.filter((n) => Math.floor(n / 100) === writer);
      assertEquals(own, range(writer * 100 + 1, writer * 100 + 40));
    }
  });
}

Deno.test("the timed runner stops when its time is up, and the next call goes on", async () => {
  await using t = await setup();
  await t.add(range(1, 250));
  unwrap(await runFor(0, recorder(), t.run));
  assert((await t.effects()).length < 250);
  unwrap(await runFor(60, recorder(), t.run));
  assertEquals(await t.effects(), range(1, 250));
});
