import { type Command, Option } from "commander";
import { migrate } from "./commands/migrate.ts";
import { read } from "./commands/read.ts";
import { rebuild } from "./commands/rebuild.ts";
import { replay, reset } from "./commands/reset.ts";
import { run } from "./commands/run.ts";
import { status } from "./commands/status.ts";
import { tail } from "./commands/tail.ts";
import * as letters from "./commands/skipped.ts";
import * as bus from "./commands/subscriptions.ts";
import type { Running } from "./failure.ts";
import { interval, repeated, seconds, startFrom, whole, wholes } from "./parsers.ts";
import type { Session } from "./session.ts";

/** Makes the action that opens a session and runs a command in it. */
export type Perform = (
  command: (session: Session, ...given: never[]) => Running,
) => (...given: unknown[]) => Promise<void>;

const YES = ["-y, --yes", "go ahead without asking"] as const;
const JSON_LINES = ["--json", "print JSON Lines"] as const;
const TYPE = ["--type <type>", "only this event type; repeat it for more", repeated] as const;
const MODULE = ["<module>", "a file that exports projectors"] as const;

/** Adds every command, with its options and its help, to the program. */
export function defineCommands(program: Command, perform: Perform): void {
  storeCommands(program, perform);
  projectorCommands(program, perform);
  skippedCommands(program, perform);
  subscriptionCommands(program, perform);
}

function add(parent: Command, usage: string, description: string, examples: string[]): Command {
  const lines = examples.map((example) => `  tidemark ${example}`);
  return parent.command(usage).description(description)
    .addHelpText("after", ["", "Examples:", ...lines].join("\n"));
}

function storeCommands(program: Command, perform: Perform): void {
  add(program, "migrate", "install or upgrade Tidemark's tables", [
    "migrate",
    "migrate --only destination",
    "migrate --print > tidemark.sql",
  ])
    .option("--print", "print the SQL, and connect to nothing")
    .addOption(
      new Option("--only <part>", "leave the other alone").choices(["store", "destination"]),
    )
    .action(perform(migrate));

  add(program, "status", "show each consumer's state and lag", [
    "status --watch",
    "status --json --max-lag 30s",
  ])
    .option("--json", "print one line of JSON for each look")
    .option("-w, --watch", "keep looking, and show rates and trends")
    .option("--interval <time>", "the time between looks", interval, 1)
    .addOption(
      new Option(
        "--max-lag <time>",
        "exit with 5 if a consumer fails, or an event has waited longer",
      )
        .argParser(seconds),
    )
    .action(perform(status));

  add(program, "read <stream>", "print a stream's events", [
    "read order-42",
    "read order-42 --backwards --limit 1 --json",
  ])
    .option("--from <version>", "start at this version", whole)
    .option("-n, --limit <count>", "print at most this many", whole)
    .option("--backwards", "newest first")
    .option(...TYPE)
    .option(...JSON_LINES)
    .action(perform(read));

  add(program, "tail", "print the last events in the store", [
    "tail --follow --prefix order- --type order-placed",
    "tail --after 0 --json > events.jsonl",
  ])
    .option("-n, --lines <count>", "how many", whole, 10)
    .addOption(
      new Option("--after <position>", "print all after this position instead")
        .argParser(whole).conflicts("lines"),
    )
    .option("-f, --follow", "go on printing events as they commit")
    .option(...TYPE)
    .option("--prefix <text>", "only streams that start with this")
    .addOption(new Option("--pattern <glob>", "only streams that match this").conflicts("prefix"))
    .option(...JSON_LINES)
    .action(perform(tail));
}

function projectorCommands(program: Command, perform: Perform): void {
  const onModule = (name: string, description: string, examples: string[]): Command =>
    add(
      program,
      name,
      description,
      examples.map((rest) => `${name} ./projectors.js ${rest}`.trim()),
    )
      .argument(...MODULE)
      .argument("[projectors...]", "the names of those to take")
      .option(
        "--source <id>",
        'the id in your store.source(id); default: as stored, else "primary"',
      )
      .addOption(
        new Option("--leadership <how>", "lease works through a connection pooler")
          .choices(["session", "lease"]).default("session"),
      );
  const destructive: typeof onModule = (...given) =>
    onModule(...given).option("--all", "take every projector in the module").option(...YES);

  onModule("run", "run projectors until they have caught up, or for good", [
    "",
    "totals --continuous --leadership lease",
  ])
    .option("-c, --continuous", "keep running, with standby and recovery")
    .action(perform(run));

  destructive("replay", "empty a model, and apply every event again", ["totals", "--all --yes"])
    .action(perform(replay));

  destructive("rebuild", "build a model again beside the live one, and swap", [
    "totals",
    'totals --alter "alter table totals add n int"',
    "totals --abandon",
  ])
    .option("--alter <sql>", "DDL that turns copies of the live tables into the new ones")
    .addOption(new Option("--alter-file <path>", "read that DDL from a file").conflicts("alter"))
    .addOption(
      new Option("--abandon", "drop an unfinished rebuild").conflicts(["alter", "alterFile"]),
    )
    .action(perform(rebuild));

  destructive("reset", "empty a model, and forget its progress", ["totals"])
    .action(perform(reset));
}

function skippedCommands(program: Command, perform: Perform): void {
  const [list, redrive, discard] = [
    "skipped list totals",
    "skipped redrive ./projectors.js totals",
    "skipped discard totals 17 42",
  ];
  const skipped = add(program, "skipped", "list, redrive or discard skipped events", [
    list,
    redrive,
    discard,
  ]);
  add(skipped, "list [projector]", "print skipped events, and why they failed", [list])
    .option(...JSON_LINES)
    .action(perform(letters.list));
  add(skipped, "redrive", "apply skipped events, each exactly once", [redrive])
    .argument(...MODULE)
    .argument("<projector>", "the projector's name")
    .argument("[positions...]", "which events; default: all", wholes)
    .action(perform(letters.redrive));
  add(skipped, "discard", "delete skipped events", [discard])
    .argument("<projector>", "the projector's name")
    .argument("[positions...]", "which events", wholes)
    .option("--all", "all of that projector's")
    .option(...YES)
    .action(perform(letters.discard));
}

function subscriptionCommands(program: Command, perform: Perform): void {
  const [list, move, remove] = ["list", "move mailer 1200", "remove mailer"]
    .map((rest) => `subscriptions ${rest}`);
  const subscriptions = add(program, "subscriptions", "list, move or remove subscriptions", [
    list,
    move,
    remove,
  ]);
  add(subscriptions, "list", "print each subscription's position, lag and failure", [list])
    .option(...JSON_LINES)
    .action(perform(bus.list));
  add(subscriptions, "move", "make a subscription go on from just after a position", [move])
    .argument("<name>", "the subscription")
    .argument("<to>", 'a position, "start" or "end"', startFrom)
    .option(...YES)
    .action(perform(bus.move));
  add(subscriptions, "remove <name>", "delete a subscription, and stop its subscribers", [remove])
    .option(...YES)
    .action(perform(bus.remove));
}
