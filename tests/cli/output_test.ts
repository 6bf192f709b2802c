import { deepStrictEqual, ok } from "node:assert/strict";
import { folder, shell } from "./_program.ts";

// Deno cannot make a pipe non-blocking. Reading a byte at a time keeps it full.
const SLOW_READER = `
use Fcntl;
pipe(my $out, my $in);
fcntl($in, F_SETFL, O_NONBLOCK);
if (!fork) { open(STDOUT, ">&", $in); exec @ARGV }
close $in;
my $byte;
print $byte while sysread($out, $byte, 1);
wait;
exit($? >> 8);
`;

Deno.test("every byte reaches a slow reader of a non-blocking pipe, once", async () => {
  const numbers = Array.from({ length: 100_000 }, (_, n) => n);
  const json = numbers.map((n) => `${n}\n`).join("");
  const resp = numbers.map((n) => `:${n}\r\n`).join("");
  using files = folder({ json, resp, "reader.pl": SLOW_READER });
  const cases = [["decode -f json resp", json], ["encode json", resp]];
  await Promise.all(cases.map(async ([args, expected]) => {
    const { code, stdout, stderr } = await shell(
      `export -f respire; perl reader.pl bash -c 'respire ${args}'`,
      { cwd: files.path },
    );
    deepStrictEqual([code, stderr], [0, ""]);
    ok(stdout === expected, `${args} gave ${stdout.length} of ${expected.length} bytes`);
  }));
});
