import { printable } from '../util/text.ts';
import type { Host } from './host.ts';

const STYLES = { bold: '1', red: '1;31', green: '32', yellow: '1;33', cyan: '36' };

export type Style = keyof typeof STYLES;
export type Paint = (style: Style, text: string) => string;

/** Whether a stream goes to a terminal that understands escape sequences. */
export const isRich = (host: Host, stream: 'out' | 'err'): boolean =>
  host.isTerminal(stream) && host.env.TERM !== 'dumb';

export const usesColour = (host: Host): boolean => isRich(host, 'out') && !host.env.NO_COLOR;

/** It also spells out the text's own control characters. */
export const painter =
  (colour: boolean): Paint =>
  (style, text) =>
    colour ? `\u001b[${STYLES[style]}m${printable(text)}\u001b[0m` : printable(text);
