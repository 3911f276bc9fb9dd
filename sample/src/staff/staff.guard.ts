import { type CanActivate, type ExecutionContext, Injectable } from '@nestjs/common';
import { getToolContext } from 'nestjs-mcp-tools';

/**
 * Keeps the shop's files from customers. It believes the `X-User` header, which suits only a sample on
 * localhost: a real app checks its JWT or its session here.
 */
@Injectable()
export class StaffGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const request = context.switchToHttp().getRequest();
    request.user = { id: request.headers['x-user'] ?? 'customer' };
    return getToolContext(context)?.definition.source !== 'files' || request.user.id === 'staff';
  }
}
