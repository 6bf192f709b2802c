// Turning samples into a table.

export function parseRounds(text: string): number {
  const rounds = Number(text);
  if (!Number.isInteger(rounds) || rounds < 1) throw new RangeError("--rounds takes 1 or more");
  return rounds;
}

export function median(numbers: number[]): number {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const whole = (number: number): string => Math.round(number).toLocaleString("en");

/** Prints Markdown. The first row is the heading. */
export function printTable(rows: string[][]): void {
  const widths = rows[0].map((_, i) => Math.max(...rows.map((row) => row[i].length)));
  console.log();
  for (const row of rows.toSpliced(1, 0, widths.map((width) => "-".repeat(width)))) {
    const cells = row.map((cell, i) => i === 0 ? cell.padEnd(widths[i]) : cell.padStart(widths[i]));
    console.log(`| ${cells.join(" | ")} |`);
  }
}
