import { Command, CommanderError, Option } from "commander";
import { defineCommands, type Perform } from "./define_commands.ts";
import { EXIT, reportFailure } from "./failure.ts";
import { session } from "./session.ts";
import { warn } from "./terminal.ts";

/** The package's version. A test keeps it level with the manifests. */
const VERSION = "0.1.0";

const AFTER_HELP = `
Examples:
  export DATABASE_URL=postgres://app:secret@localhost/shop
  tidemark migrate
  tidemark run ./projectors.js --continuous
  tidemark status --watch
  tidemark help rebuild

Exit codes:
  0 done        1 failed or declined     2 wrong usage    3 cannot connect
  4 not migrated, or migrated by a later release          5 unhealthy
  6 another runner leads the projector                    130, 143 interrupted`;

/** Runs a command line, and gives its exit code. */
export async function runProgram(args: readonly string[]): Promise<number> {
  let code = 0;
  const program = new Command("tidemark")
    .description("Operate a Tidemark event store, its projectors and its subscriptions.")
    .version(VERSION)
    .addOption(new Option("--url <url>", "the store's database").env("DATABASE_URL"))
    .addOption(
      new Option("--schema <name>", "the store's schema, if not tidemark").env("TIDEMARK_SCHEMA"),
    )
    .addOption(
      new Option("--destination-url <url>", "the projectors' database, if not the store's")
        .env("TIDEMARK_DESTINATION_URL"),
    )
    .addOption(
      new Option("--destination-schema <name>", "the schema of their progress, if not the store's")
        .env("TIDEMARK_DESTINATION_SCHEMA"),
    )
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: (text) => warn(usageLine(text)) })
    .addHelpText("after", AFTER_HELP)
    .exitOverride();

  // Commander ends a command's arguments with its options and then the command itself.
  const perform: Perform = (command) => async (...given) => {
    const opened = session(program.opts());
    const ending = await command(opened, ...given.slice(0, -1) as never[]);
    code = ending.match((given) => given ?? 0, reportFailure);
    await opened.end();
  };
  defineCommands(program, perform);

  try {
    await program.parseAsync(args, { from: "user" });
    return code;
  } catch (thrown) {
    if (!(thrown instanceof CommanderError)) throw thrown;
    return thrown.exitCode === 0 ? 0 : EXIT.usage;
  }
}

// The value of a mistyped option may be a secret in any form, so it is left out whole.
function usageLine(text: string): string {
  return text.trim()
    .replace(/^error: /, "")
    .replace(/^(unknown option '(?:--[^=]*(?==)|-[^-])).*'/s, "$1'")
    .replace(/\n(?=\(Did you mean)/, " ");
}
