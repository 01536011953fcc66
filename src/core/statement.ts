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

// A memo only: a call site's text is the same for every event.
const texts = new WeakMap<TemplateStringsArray, string>();
