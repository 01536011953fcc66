/** SQL as data: two statements are the same when they are deeply equal. */
export interface Statement {
  /** The SQL, with `$1`, `$2`, … where the values go. */
  readonly text: string;
  /** The values. They are sent as parameters, never as SQL. */
  readonly values: readonly unknown[];
}

/** Builds a {@link Statement} from a tagged template. Every `${…}` becomes a parameter. */
export function statement(strings: TemplateStringsArray, ...values: unknown[]): Statement {
  let text = texts.get(strings);
  if (text === undefined) {
    text = strings.reduce((before, part, index) => `${before}$${index}${part}`);
    texts.set(strings, text);
  }
  return { text, values };
}

// A memo only. One string for each call site lets the driver find its prepared statement without
// hashing the text again for every event.
const texts = new WeakMap<TemplateStringsArray, string>();
