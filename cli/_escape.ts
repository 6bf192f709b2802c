// Terminals act on these or reorder text by them, and some readers end a line at them.
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const SHORT: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\t" };

/** Keeps someone else's text to one harmless line, with JSON's escapes. Tabs stay. */
export function escapeControls(text: string): string {
  return text.replace(
    CONTROLS,
    (control) => SHORT[control] ?? `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** One line of JSON that is safe to show, which `JSON.stringify` alone does not promise. */
export function toJsonLine(
  value: object,
  replacer?: (key: string, value: unknown) => unknown,
): string {
  return `${escapeControls(JSON.stringify(value, replacer))}\n`;
}
