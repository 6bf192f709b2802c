export function median(numbers: number[]): number {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** Prints a Markdown table. */
export function printTable(header: string[], rows: (string | number)[][]): void {
  const show = (cell: string | number) =>
    typeof cell === "string" ? cell : Number.isFinite(cell) ? digits.format(cell) : "n/a";
  const lines = [header, header.map(() => "---"), ...rows].map((row) => row.map(show));
  const widths = header.map((_, i) => Math.max(...lines.map((line) => line[i].length)));
  console.log();
  for (const line of lines) {
    console.log(`| ${line.map((cell, i) => cell.padEnd(widths[i])).join(" | ")} |`);
  }
}
