// What the examples in the docs take for granted: the reader's own app.
type Lib = typeof import('nestjs-mcp-tools');

declare class OrdersService {
  find(id: string): { id: string };
  ids(): string[];
  cancel(id: string, reason: string): void;
}
declare class LoginService {
  introspect(
    token: string,
  ): Promise<{ clientId: string; scopes: string[]; expiresAt: number; audience: string; sub: string }>;
}
declare class UsersService {
  findById(id: string): Promise<User | null>;
  findByLogin(username: string, password: string): Promise<User | undefined>;
}
declare class JwtService {
  sign(claims: object): string;
}
declare class SessionGuard {
  canActivate(): boolean;
}
declare class AuthModule {}
declare class ConfigService {
  getOrThrow(key: string): string;
}
declare class RolesGuard {
  canActivate(): boolean;
}
declare class AdminGuard {
  canActivate(): boolean;
}
declare class UpdateOrderDto {}
declare class RoleDto {}
declare class AppModule {}
declare class OrdersController {}
declare class OrdersModule {}
declare class ConfigModule {}
declare class WeatherTools {}
declare class EnvelopeInterceptor {}
declare interface User {
  id: string;
}

declare function CurrentUser(): ParameterDecorator;
declare function Public(): MethodDecorator;
declare function Roles(...roles: string[]): MethodDecorator;

declare const Order: import('zod').ZodType<{ id: string }>;
declare const orders: OrdersService;
declare const tokens: { forUser(user?: User): Promise<string> };
declare const secret: string;
declare const sessions: { save(id: string, data: object): Promise<void> };
declare function generateCsrfToken(request: object, response: object): string;
declare const request: object;
declare const model: import('ai').LanguageModel;
declare const embeddingModel: import('ai').EmbeddingModel;
declare const registry: InstanceType<Lib['ToolRegistry']>;
declare const connections: import('nestjs-mcp-tools').McpConnections;
declare const notifier: import('nestjs-mcp-tools').McpNotifier;
declare const client:
  import('@modelcontextprotocol/client').Client | import('@modelcontextprotocol/sdk/client/index.js').Client;

declare function it(name: string, test: () => Promise<void>): void;
declare function expect(text: string): { toContain(part: string): void };
