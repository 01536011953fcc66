// Comments, strings, quoted names and dollar quotes hide what is in them. Block comments nest, so
// only their edges are tokens. To the server, every character outside ASCII is a letter.
const TOKEN =
  /--[^\n\r]*|\/\*|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(\$(?:[a-zA-Z_\x80-\uffff][\w\x80-\uffff]*)?\$).*?\1|[a-zA-Z_\x80-\uffff][\w$\x80-\uffff]*|\S/gs;

const CONTROL =
  /^(begin|start|commit|end|rollback|abort|savepoint|release|prepare transaction)( |$)/;
const WRITE =
  /^(insert|update|delete|merge|with|truncate|call|do|copy|create|alter|drop|refresh|notify)( |$)/;
const CALL = /[\w"\x80-\uffff]\s*\(/;

/** What some SQL would do to a transaction. */
export type SqlKind = "control" | "write" | "other";

/**
 * Tells transaction control, and what may write, from reads and fragments. A `select` that calls
 * anything counts as a write, since the function may be one.
 */
export function classifySql(text: string): SqlKind {
  const heads = statementHeads(text);
  if (heads.some((head) => CONTROL.test(head))) return "control";
  const writes = (head: string): boolean =>
    WRITE.test(head) || /^(\( )?select( |$)/.test(head) && CALL.test(text);
  return heads.some(writes) ? "write" : "other";
}

/** The first two words of each statement, in lower case. */
function statementHeads(text: string): string[] {
  const statements: string[][] = [[]];
  const several = text.includes(";");
  const token = new RegExp(TOKEN);
  for (let match = token.exec(text); match !== null; match = token.exec(text)) {
    const words = statements[statements.length - 1];
    if (match[0] === "/*") token.lastIndex = endOfComment(text, token.lastIndex);
    else if (match[0] === ";") statements.push([]);
    else if (match[0].startsWith("--")) continue;
    else if (words.length < 2) words.push(match[0].toLowerCase());
    else if (!several) break;
  }
  return statements.map((words) => words.join(" "));
}

function endOfComment(text: string, from: number): number {
  const edge = /\/\*|\*\//g;
  edge.lastIndex = from;
  for (let depth = 1; depth > 0;) {
    const match = edge.exec(text);
    if (match === null) return text.length;
    depth += match[0] === "/*" ? 1 : -1;
  }
  return edge.lastIndex;
}

/** Why a lent transaction refused something. The in-memory one gives the same reasons. */
export const MISUSE = {
  control: "it sent transaction-control SQL through tx, which only its lender may commit or roll " +
    "back. Use tx.savepoint() to undo a part",
  unrun: "it built a write and never ran it. Queries are lazy: await each one, or return it",
  overlap: "a savepoint rolled back writes that were sent beside it. Run savepoints one at a " +
    "time, with nothing else under way",
  copy: "it left a COPY unfinished. Await the end of its stream",
  late: "it used tx after its event was over. Await every query before returning",
} as const;
