import { quantile } from "../measure.ts";
import type { Figures, Target } from "../scenario.ts";

/** What a scenario measured: each contender's figures in each run. */
export interface Outcome {
  readonly name: string;
  readonly title: string;
  readonly targets: readonly Target[];
  readonly rounds: Readonly<Record<string, readonly Figures[]>>;
}

/** A whole benchmark, as `--json` writes it. */
export interface Report {
  /** The command, the hardware and the versions. */
  readonly conditions: Readonly<Record<string, string>>;
  readonly outcomes: readonly Outcome[];
}

/** A target, with the ratio or figure that was reached. Without a bound, `met` is absent. */
export interface Verdict extends Target {
  readonly reached: number;
  readonly met?: boolean;
}

/** A contender's values of a figure, one for each run that has it. */
export function valuesOf(outcome: Outcome, contender: string, figure: string): number[] {
  return (outcome.rounds[contender] ?? []).map((round) => round[figure]).filter(Number.isFinite);
}

/** Judges by medians each target whose contenders ran. */
export function verdictsOf(outcome: Outcome): Verdict[] {
  return outcome.targets.flatMap((target) => {
    const { contender, rival, figure, inverse, atLeast, under, enough = Infinity } = target;
    const median = (who: string): number => quantile(valuesOf(outcome, who, figure), 0.5);
    const value = rival === undefined ? median(contender) : median(contender) / median(rival);
    if (Number.isNaN(value)) return [];
    const reached = inverse ? 1 / value : value;
    if (atLeast === undefined && under === undefined) return { ...target, reached };
    const within = reached >= (atLeast ?? 0) && reached < (under ?? Infinity);
    return { ...target, reached, met: within || median(contender) >= enough };
  });
}

/** Tidemark's ratio to a rival, if both ran. */
export function verdictAgainst(outcome: Outcome, rival: string): Verdict | undefined {
  return verdictsOf(outcome).find((verdict) => verdict.rival === rival);
}

/** Three significant digits, which is more than a benchmark repeats. */
export function rounded(value: number): string {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}
