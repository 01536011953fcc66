import { assert, assertEquals } from "@std/assert";
import { projectionStore } from "@tidemark/postgres";
import {
  hasLocalServers,
  hasPgBouncer,
  spawnScript,
  startPgBouncer,
  startProxy,
  startServer,
} from "../../tools/faults/mod.ts";
import { until, unwrap } from "../support/mod.ts";
import { quick, range, recorder, setup, supervisor } from "./setup.ts";

const spawn = (t, options) =>
  spawnScript(new URL("./fixtures/supervisor.ts", import.meta.url), {
    args: [JSON.stringify({ url: t.db.url, leadershipTimeoutMs: 600, ...options })],
  });

for (const leadership of ["session", "lease"]) {
  Deno.test(`a standby takes over from a killed ${leadership} leader`, async () => {
    await using t = await setup();
    // A session's lock must go with its process, long before any time-out.
    const leadershipTimeoutMs = leadership === "session" ? 600_000 : 600;
    await using leader = await spawn(t, { leadership, leadershipTimeoutMs, freezeAt: 3 });
    await t.through("recorder", [1, 2]);
    await using standby = supervisor([recorder()], { ...t.run, leadership });
    leader.signal("SIGKILL");
    await t.through("recorder", [3, 4]);
    assertEquals(await t.effects(), range(1, 4));
    unwrap(await standby.stop());
  });

  const freezes = {
    "while idle": {},
    "in a transaction": { freezeAt: 3 },
    "in a statement": { freezeAt: 3, midStatement: true },
  };
  for (const [when, freeze] of Object.entries(freezes)) {
    Deno.test(`a ${leadership} leader frozen ${when} is replaced, and adds nothing when thawed`, async () => {
      await using t = await setup();
      await using leader = await spawn(t, { leadership, ...freeze });
      await t.through("recorder", [1, 2]);
      if (!freeze.freezeAt) leader.signal("SIGSTOP");
      await t.add([3]);
      if (freeze.freezeAt) await leader.line("freezing");
      await using standby = supervisor([recorder()], { ...t.run, leadership });
      await t.through("recorder", [4]);
      leader.signal("SIGCONT");
      await leader.line("Retrying");
      assertEquals(await t.effects(), range(1, 4));

      // The thawed process is a standby like any other.
      unwrap(await standby.stop());
      await t.through("recorder", [5]);
      assertEquals(await t.effects(), range(1, 5));
    });
  }

  Deno.test(`a commit whose reply is lost takes effect once, by ${leadership}`, async () => {
    await using t = await setup();
    await using proxy = await startProxy(t.db);
    const destination = projectionStore(t.db.connect({}, proxy));
    await using running = supervisor([recorder()], { ...t.run, destination, leadership });
    await t.through("recorder", [1]);
    await until(() => running.heard("Progressed"));
    const dropped = proxy.dropReply();
    await t.add([2]);
    await dropped;
    await t.through("recorder", [3]);
    assertEquals(await t.effects(), [1, 2, 3]);
    assertEquals(running.heard("Retrying")[0].error.kind, "CommitIndeterminate");
  });
}

Deno.test("a leader that is cut off is replaced, and can still be stopped", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t.db);
  const destination = projectionStore(t.db.connect({}, proxy));
  await using cutOff = supervisor([recorder()], {
    ...t.run,
    destination,
    leadershipTimeoutMs: 600,
  });
  await t.through("recorder", [1]);
  proxy.freeze();
  await using _standby = supervisor([recorder()], t.run);
  await t.through("recorder", [2]);
  unwrap(await cutOff.stop());
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("the lanes of a killed process are taken while it is still listed as a member", async () => {
  await using t = await setup();
  await using other = await spawn(t, { lanes: 4, leadershipTimeoutMs: 600_000 });
  await t.through("recorder", [1]);
  await using survivor = supervisor([recorder({ lanes: { count: 4 } })], t.run);
  await until(() => survivor.leading() === 2);
  other.signal("SIGKILL");
  await until(() => survivor.leading() === 4);
  await until(async () => (await t.sql`select from tidemark.members`).length === 1);
  for (const n of range(2, 9)) await t.through("recorder", [n], `s-${n}`);
  assertEquals(await t.effects(), range(1, 9));
});

Deno.test({
  name: "a supervisor and a waiter outlast a restart of the server",
  ignore: !hasLocalServers,
  async fn() {
    await using server = await startServer();
    await using t = await setup({ server });
    await using running = supervisor([recorder()], { ...t.run, retry: quick });
    await t.through("recorder", [1]);
    const waiting = t.destination.waitFor("recorder", 2, { timeoutMs: 60_000 });
    await server.stop();
    await until(() => running.heard("Retrying").some(({ attempt }) => attempt > 1));
    await server.start();
    await until(() => t.sql`select 1`.catch(() => false));
    await t.through("recorder", [2]);
    unwrap(await waiting);
    assertEquals(await t.effects(), [1, 2]);
    unwrap(await running.stop());
  },
});

Deno.test({
  name: "behind a pooler, leases lead and waitFor works, and a session lock halts with the reason",
  ignore: !hasPgBouncer,
  async fn() {
    await using t = await setup();
    await using pooler = await startPgBouncer(t.db, { default_pool_size: 3 });
    const destination = projectionStore(t.db.connect({ prepare: false }, pooler));
    const lanes = recorder({ lanes: { count: 2 } });
    await using _leased = supervisor([lanes], { ...t.run, destination, leadership: "lease" });
    await using locked = supervisor([recorder({ name: "other" })], { ...t.run, destination });
    const { position } = await t.add([1, 2]);
    unwrap(await destination.waitFor(lanes, position, { timeoutMs: 60_000 }));
    const [{ error }] = await until(() => locked.heard("Halted"));
    assert(error.message.includes('leadership: "lease"'));
    assertEquals(await t.effects(), [1, 2]);
  },
});
