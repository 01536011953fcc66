import { type Report, rounded, verdictAgainst } from "./outcome.ts";

const [WIDTH, LEFT, RIGHT, TOP, ROW, BAR] = [790, 272, 728, 58, 28, 16];
const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000];

// Mid-tones, because an image cannot know whether the page behind it is light or dark.
const [INK, FILL] = ["#747d88", "#2f8fd0"];

/** Draws Tidemark's ratios to Emmett as SVG: bars from 1× on a logarithmic axis. */
export function chart({ outcomes }: Report): string {
  const bars = outcomes.flatMap((outcome) => {
    const verdict = verdictAgainst(outcome, "emmett");
    return verdict ? [{ title: outcome.title, ratio: verdict.reached }] : [];
  });
  if (bars.length === 0) throw new Error("A chart needs figures of both Tidemark and Emmett.");

  const ratios = bars.map(({ ratio }) => ratio);
  const [least, most] = [Math.min(1, ...ratios), Math.max(2, ...ratios)];
  const x = (ratio: number): number =>
    Math.round(LEFT + (RIGHT - LEFT) * Math.log(ratio / least) / Math.log(most / least));
  const bottom = TOP + bars.length * ROW;
  const height = bottom + 30;

  const grid = TICKS.filter((tick) => tick >= least && tick <= most).flatMap((tick) => [
    `<path d="M${x(tick)} ${TOP}V${bottom}" stroke="${INK}" opacity="${tick === 1 ? 1 : 0.2}"/>`,
    `<text x="${x(tick)}" y="${bottom + 18}" text-anchor="middle" font-size="12">${tick}×</text>`,
  ]);
  const rows = bars.flatMap(({ title, ratio }, index) => {
    const top = TOP + index * ROW + (ROW - BAR) / 2;
    const [from, to] = [x(Math.min(1, ratio)), x(Math.max(1, ratio))];
    return [
      `<text x="${LEFT - 12}" y="${top + 13}" text-anchor="end">${title}</text>`,
      `<rect x="${from}" y="${top}" width="${to - from}" height="${BAR}" rx="2" fill="${FILL}"/>`,
      `<text x="${to + 8}" y="${top + 13}" font-weight="600" fill="${FILL}">${times(ratio)}</text>`,
    ];
  });
  const heading = "How many times as fast as Emmett";
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" ` +
    `height="${height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="14" ` +
    `fill="${INK}">`,
    `<title>${heading}</title>`,
    `<text x="${LEFT}" y="22" font-size="17" font-weight="600">${heading}</text>`,
    `<text x="${LEFT}" y="42" font-size="12">Medians on one durable server. Logarithmic scale.</text>`,
    ...grid,
    ...rows,
  ].join("\n  ") + "\n</svg>\n";
}

function times(ratio: number): string {
  return `${ratio < 10 ? ratio.toFixed(1) : rounded(Math.round(ratio))}×`;
}
