import { ProtocolError, ProtocolErrorCode, type Server } from '@modelcontextprotocol/server';
import { setHandlers } from '../../skills/sdk-parts.js';
import type { Skills } from '../../skills/skills.js';
import { quote } from '../../support/text.js';
import type { Connection } from './connection.js';

/** The SDK answers, and a skill that the caller may not see is taken out. Its files are read as any resource is. */
export function serveSkills(server: Server, { catalog, caller }: Connection, skills: Skills): void {
  const isShown = async (uri: string): Promise<boolean> => {
    const skill = skills.outermostAt(uri);
    return skill !== undefined && (await catalog.find('resource', skill.uri, caller())) !== undefined;
  };

  setHandlers(skills.catalog, server, (handler) => async (params, context) => {
    const { uri } = params;
    if (uri !== undefined && !(await isShown(String(uri))))
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no skill at ${quote(String(uri))}.`);
    const result = await handler(params, context);
    if (!result.skills) return result;
    const shown = await Promise.all(result.skills.map((skill) => isShown(skill.uri)));
    return { ...result, skills: result.skills.filter((_skill, index) => shown[index]) };
  });
}
