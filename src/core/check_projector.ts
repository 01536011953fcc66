import type { Result } from "neverthrow";
import {
  check,
  eventsProblem,
  functionProblem,
  integerProblem,
  keysProblem,
  nameProblem,
  type Problem,
  schemaProblem,
} from "./checks.ts";
import { quote } from "./describe.ts";
import { configuration, type ConfigurationError } from "./errors.ts";
import type { Lanes, Projector } from "./projector.ts";
import { rebuildName, rebuiltProjector, usersName } from "./rebuild_name.ts";
import { filterProblem } from "./selection.ts";

const MAX_LANES = 64;

const HOOKS = ["decode", "onError", "reset"] as const;
const COMMON_KEYS = [
  "kind",
  "name",
  "selection",
  "events",
  "revision",
  "tables",
  "lanes",
  ...HOOKS,
];
const OWN_KEYS = {
  apply: ["apply"],
  statements: ["statements"],
  fold: ["table", "keyColumn", "state", "key", "evolve"],
};

/** Checks a projector's definition. Constructors never fail, so each first use calls this. */
export function checkProjector(projector: Projector): Result<void, ConfigurationError> {
  const name = usersName(projector);
  return check(nameProblem("A projector's name", name)).andThen(() =>
    check(
      rebuiltProjector(name) === undefined
        ? undefined
        : `a name that ends in ${quote(rebuildName(""))} is reserved for rebuilds.`,
      nameProblem("selection.id", projector.selection?.id),
      filterProblem({ streams: projector.selection?.streams }),
      eventsProblem(projector.events),
      integerProblem("revision", projector.revision, 1),
      kindProblem(projector),
      keysProblem("its definition", projector, [...COMMON_KEYS, ...OWN_KEYS[projector.kind] ?? []]),
      keysProblem("selection", projector.selection, ["id", "streams"]),
      keysProblem("lanes", projector.lanes, ["count", "id", "key"]),
      tablesProblem(projector.tables),
      lanesProblem(projector.lanes),
      ...HOOKS.map((hook) =>
        projector[hook] === undefined ? undefined : functionProblem(hook, projector[hook])
      ),
    ).mapErr(({ message }) => configuration(`Projector ${quote(name)}: ${message}`))
  );
}

function kindProblem(projector: Projector): Problem {
  switch (projector.kind) {
    case "apply":
      return functionProblem("apply", projector.apply);
    case "statements":
      return functionProblem("statements", projector.statements);
    case "fold":
      return nameProblem("table", projector.table) ??
        nameProblem("keyColumn", projector.keyColumn) ??
        schemaProblem("state", projector.state) ??
        functionProblem("key", projector.key) ??
        functionProblem("evolve", projector.evolve) ??
        ("key" in Object(projector.lanes)
          ? "a fold's lanes follow its own key, so that no row is in two. Remove lanes.key."
          : undefined);
    default:
      return "it must come from projector, statementProjector or foldProjector.";
  }
}

function tablesProblem(tables: readonly string[] | undefined): Problem {
  if (tables === undefined) return;
  if (!Array.isArray(tables) || tables.length === 0) return "tables must list at least one table.";
  return tables.map((table) => nameProblem("A name in tables", table)).find(Boolean);
}

function lanesProblem(lanes: Lanes | undefined): Problem {
  if (lanes === undefined) return;
  return integerProblem("lanes.count", lanes?.count ?? null, 1, MAX_LANES) ??
    (lanes.key === undefined
      ? undefined
      : functionProblem("lanes.key", lanes.key) ?? nameProblem("lanes.id", lanes.id));
}
