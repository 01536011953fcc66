import Table from "cli-table3";
import { quantile } from "../measure.ts";
import {
  type Outcome,
  type Report,
  rounded,
  valuesOf,
  type Verdict,
  verdictAgainst,
  verdictsOf,
} from "./outcome.ts";

/** One scenario for the terminal: medians, their ranges, and the verdicts. */
export function outcomeText(outcome: Outcome): string {
  const contenders = Object.keys(outcome.rounds);
  const table = new Table({
    head: ["", ...contenders],
    style: { head: [], border: [], compact: true },
  });
  for (const figure of figuresOf(outcome)) {
    table.push([
      figure,
      ...contenders.map((contender) => {
        const values = valuesOf(outcome, contender, figure);
        const range = ` (${rounded(Math.min(...values))}–${rounded(Math.max(...values))})`;
        return medianText(outcome, contender, figure) + (values.length > 1 ? range : "");
      }),
    ]);
  }
  const verdicts = verdictsOf(outcome).map((verdict) => `  ${verdictText(verdict)}`);
  return [`${outcome.name}: ${outcome.title}`, table.toString(), ...verdicts].join("\n");
}

/** How many targets were met, and which were not. */
export function summaryText({ outcomes }: Report): string {
  const judged = outcomes.flatMap((outcome) =>
    verdictsOf(outcome).filter(({ met }) => met !== undefined)
      .map((verdict) => ({ name: outcome.name, verdict }))
  );
  const missed = judged.filter(({ verdict }) => !verdict.met);
  return [
    `Targets met: ${judged.length - missed.length} of ${judged.length}`,
    ...missed.map(({ name, verdict }) => `  ${name}: ${verdictText(verdict)}`),
  ].join("\n");
}

/** The command, the hardware and the versions, as a list. */
export function conditionsText(conditions: Report["conditions"]): string {
  return Object.entries(conditions).map(([name, value]) => `- ${name}: ${value}`).join("\n");
}

/** The report as Markdown: one table of the races with Emmett, and one of everything else. */
export function markdown({ conditions, outcomes }: Report): string {
  const races = outcomes.filter((outcome) => verdictAgainst(outcome, "emmett"));
  const others = outcomes.filter((outcome) => !races.includes(outcome));
  return [
    markdownTable(
      ["Path", "Unit", "Tidemark", "Emmett", "Bare driver", "To Emmett", "To bare"],
      races.flatMap(raceRows),
    ),
    markdownTable(["Scenario", "Figure", "Median", "Compared"], others.flatMap(otherRows)),
    conditionsText(conditions),
  ].filter(Boolean).join("\n\n");
}

function raceRows(outcome: Outcome): string[][] {
  return figuresOf(outcome).map((figure, index) => [
    index === 0 ? outcome.title : "",
    figure,
    ...["tidemark", "emmett", "bare"].map((who) => medianText(outcome, who, figure)),
    ...["emmett", "bare"].map((rival) => {
      const verdict = verdictAgainst(outcome, rival);
      return verdict?.figure === figure ? reachedText(verdict) : "";
    }),
  ]);
}

function otherRows(outcome: Outcome): string[][] {
  const contenders = Object.keys(outcome.rounds);
  return figuresOf(outcome).map((figure, index) => [
    index === 0 ? outcome.title : "",
    figure,
    contenders.filter((who) => valuesOf(outcome, who, figure).length > 0)
      .map((who) => (contenders.length > 1 ? `${who}: ` : "") + medianText(outcome, who, figure))
      .join("; "),
    verdictsOf(outcome).filter((verdict) => verdict.figure === figure)
      .map((verdict) => `${subjectText(verdict)}: ${reachedText(verdict)}`).join("; "),
  ]);
}

function markdownTable(head: string[], rows: string[][]): string {
  if (rows.length === 0) return "";
  return [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");
}

function figuresOf({ rounds }: Outcome): string[] {
  return [...new Set(Object.values(rounds).flat().flatMap(Object.keys))];
}

function medianText(outcome: Outcome, contender: string, figure: string): string {
  const values = valuesOf(outcome, contender, figure);
  return values.length === 0 ? "" : rounded(quantile(values, 0.5));
}

function verdictText(verdict: Verdict): string {
  return `${verdict.figure}, ${subjectText(verdict)}: ${reachedText(verdict)}`;
}

function subjectText({ contender, rival }: Verdict): string {
  return rival === undefined ? contender : `${contender} to ${rival}`;
}

function reachedText({ reached, rival, inverse, atLeast, under, enough, met }: Verdict): string {
  const unit = rival === undefined ? "" : "×";
  const value = `${rounded(reached)}${unit}${inverse ? " as quick" : ""}`;
  if (met === undefined) return value;
  const bound = atLeast === undefined ? `under ${rounded(under!)}` : rounded(atLeast);
  const alternative = enough === undefined ? "" : ` or ${rounded(enough)}`;
  return `${value} (target ${bound}${unit}${alternative}, ${met ? "met" : "missed"})`;
}
