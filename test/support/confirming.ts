import { chartsweep, type ProgramOptions, type ProgramResult } from './program.ts';

/** The flags with which to repeat a command that has asked for confirmation. Undefined if it has not. */
export function confirmationOf({ code, stdout }: ProgramResult): string[] | undefined {
  const [, digest] = /--confirm ([\da-f]{64})/.exec(stdout) ?? [];
  return code === 3 && digest ? ['--confirm', digest] : undefined;
}

/** Runs `undo` or `restore` as an administrator does who agrees to all that it shows. */
export async function confirming(args: string[], options?: ProgramOptions): Promise<ProgramResult> {
  const result = await chartsweep(args, options);
  const flags = confirmationOf(result);
  return flags ? chartsweep([...args, ...flags], options) : result;
}
