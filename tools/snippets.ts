/** A ```ts block of a Markdown page, and the line on which its code starts. */
export interface Snippet {
  readonly line: number;
  readonly code: string;
}

/** The TypeScript blocks of a page, indented ones included. */
export function snippets(markdown: string): Snippet[] {
  const blocks = markdown.matchAll(/^ *(`{3,})(\w*).*\r?\n([^]*?)^ *\1\r?$/gm);
  return [...blocks]
    .filter(([, , language]) => language === "ts" || language === "typescript")
    .map((block) => ({
      line: markdown.slice(0, block.index).split("\n").length + 1,
      code: block[3],
    }));
}
