import { assertEquals, assertMatch, assertObjectMatch } from "@std/assert";
import * as v from "valibot";
import { checkProjector } from "../../src/core/check_projector.ts";
import { advance, checkIdentity, checkIds, identityOf } from "../../src/core/progress.ts";
import { projector } from "../../src/core/projector.ts";
import { planRun } from "../../src/core/run.ts";
import { START } from "../../src/core/source.ts";
import { unwrap, unwrapErr } from "../support/unwrap.ts";

const define = (more) =>
  projector({ name: "p", selection: { id: "a" }, events: { t: v.null() }, apply() {}, ...more });
const identity = (more, source = "primary", store = "one") =>
  identityOf(define(more), source, store);

Deno.test("progress may stand still or move on, and never back", () => {
  const progress = { projector: "p", cursor: { ...START, position: 9 } };
  for (const position of [9, 10, 2 ** 32]) {
    assertEquals(unwrap(advance(progress, { ...START, position })).cursor.position, position);
  }
  for (const to of [START, { position: NaN }, undefined]) {
    unwrapErr(advance(progress, to), "Configuration");
  }
});

Deno.test("each change of identity is refused by its own kind, and a reset checks only ids", () => {
  const cases = [
    [identity({}, "other"), "SourceIdentityMismatch", "primary", "other", false],
    [identity({ selection: { id: "b" } }), "SelectionIdentityMismatch", "a", "b", false],
    [identity({}, "primary", "two"), "SourceIdentityMismatch", "one", "two", true],
    [identity({ revision: 2 }), "DefinitionMismatch", "1", "2", true],
    [identity({ lanes: { count: 2 } }), "DefinitionMismatch", "1", "2 by stream", true],
  ];
  for (const [changed, kind, stored, given, resettable] of cases) {
    assertObjectMatch(unwrapErr(checkIdentity("p", identity(), changed)), { kind, stored, given });
    assertEquals(checkIds("p", identity(), changed).isOk(), resettable);
  }
});

Deno.test("a lane key matters only with more than one lane", () => {
  const keyed = (count, id) => identity({ lanes: { count, id, key: () => "" } });
  unwrap(checkIdentity("p", keyed(1, "a"), keyed(1, "b")));
  unwrapErr(checkIdentity("p", keyed(2, "a"), keyed(2, "b")), "DefinitionMismatch");
});

Deno.test("a faulty definition is refused with its cause", () => {
  unwrap(checkProjector(define()));
  const cases = [
    [{ name: "x".repeat(256) }, /at most 255/],
    [{ selection: undefined }, /selection.id/],
    [{ events: {} }, /at least one/],
    [{ events: { t: v.objectAsync({}) } }, /synchronous/],
    [{ apply: undefined }, /apply must be a function/],
    [{ onError: "Skip" }, /onError must be a function/],
    [{ tables: [] }, /tables/],
    [{ lanes: 4 }, /lanes.count/],
    [{ lanes: { count: 2, key: () => "" } }, /lanes.id/],
  ];
  for (const [more, reason] of cases) {
    assertMatch(unwrapErr(checkProjector(define(more)), "Configuration").message, reason);
  }
});

Deno.test("a faulty run setting is refused by name", () => {
  for (const given of [{ mode: "live" }, { maxEventsPerTransaction: 0 }, { pollIntervalMs: "5" }]) {
    assertMatch(unwrapErr(planRun(define(), given)).message, new RegExp(`^${Object.keys(given)}`));
  }
});
