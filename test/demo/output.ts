export const heading = (text: string) => console.log(`\n== ${text}\n`);

/** Helm 4 prints each hook's log as one quoted string, in which the report follows chartsweep's JSON lines. */
export const reportsIn = (output: string): string[] =>
  [...output.matchAll(/^level=INFO msg=(".*")$/gm)]
    .map(([, quoted]) => JSON.parse(quoted).replace(/^\{.*\n/gm, ''))
    .filter((log) => /^Run \d/m.test(log));
