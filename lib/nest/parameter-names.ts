import jsTokens from 'js-tokens';
import type { Method } from './method.metadata.js';

export interface WrittenParameter {
  /** Missing for a destructured or rest parameter. */
  name?: string;
  hasDefault: boolean;
}

/** A method's parameters as its source text has them. Types carry no names at run time. */
export function writtenParameters(method: Method): WrittenParameter[] {
  const parameters: WrittenParameter[] = [];
  let current: WrittenParameter | undefined;
  let depth = 0;
  for (const { type, value } of jsTokens(Function.prototype.toString.call(method))) {
    if (/Comment|WhiteSpace|LineTerminator/.test(type)) continue;
    const sign = type === 'Punctuator' ? value : ' ';
    if (')]}'.includes(sign) && --depth === 0) break;
    if (depth === 1 && sign === ',') current = undefined;
    else if (depth === 1 && !current) {
      current = { name: type === 'IdentifierName' ? value : undefined, hasDefault: false };
      parameters.push(current);
    } else if (depth === 1 && current && sign === '=') current.hasDefault = true;
    if ('([{'.includes(sign)) depth++;
  }
  return parameters;
}
