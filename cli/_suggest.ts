/** Edits between two words, where swapping two neighbours counts as one. */
function distance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= a.length; i++) {
    const row = rows[i] = [i];
    for (let j = 1; j <= b.length; j++) {
      const replace = rows[i - 1][j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1);
      row[j] = Math.min(rows[i - 1][j] + 1, row[j - 1] + 1, replace);
      if (i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]) {
        row[j] = Math.min(row[j], rows[i - 2][j - 2] + 1);
      }
    }
  }
  return rows[a.length][b.length];
}

/** The name that `word` most likely stands for: one that it misspells, begins or extends. */
export function closest(word: string, names: Iterable<string>): string | undefined {
  const typed = word.toLowerCase().slice(0, 64);
  const ranked = Array.from(names, (name) => ({ name, edits: distance(typed, name) }))
    .sort((a, b) => a.edits - b.edits);
  if (ranked[0]?.edits <= (typed.length > 5 ? 2 : 1)) return ranked[0].name;
  if (typed.replace(/^-+/, "").length < 3) return undefined;
  return ranked.find(({ name }) => name.startsWith(typed) || typed.startsWith(name))?.name;
}

/** A clause for the end of an error message, or nothing when no name is close. */
export function suggest(word: string, names: Iterable<string>): string {
  const name = closest(word, names);
  return name ? `: did you mean "${name}"?` : "";
}
