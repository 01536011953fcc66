/** The environment without the variables that could point a client at someone's own database. */
export function cleanEnv(): Record<string, string> {
  const inherited = Object.entries(Deno.env.toObject());
  return Object.fromEntries(inherited.filter(([name]) => !/^(PG[A-Z]|DATABASE_URL$)/.test(name)));
}

/** Runs a program to its end and gives what it printed. Throws, with its output, if it fails. */
export async function run(
  program: string,
  args: string[],
  options: Deno.CommandOptions = {},
): Promise<string> {
  const env = { ...cleanEnv(), ...options.env };
  const result = await new Deno.Command(program, { ...options, args, env, clearEnv: true })
    .output();
  const [stdout, stderr] = [result.stdout, result.stderr].map((b) => new TextDecoder().decode(b));
  if (result.success) return stdout.trim();
  throw new Error(`${program} exited with ${result.signal ?? result.code}:\n${stdout}${stderr}`);
}

/** What a program prints, or `undefined` if it is missing or fails. */
export function tryRun(program: string, args: string[]): Promise<string | undefined> {
  return run(program, args).catch(() => undefined);
}
