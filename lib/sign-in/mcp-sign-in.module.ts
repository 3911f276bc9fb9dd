import {
  type ArgumentsHost,
  Catch,
  type DynamicModule,
  type ExceptionFilter,
  HttpException,
  Inject,
  Module,
  type Type,
  UseFilters,
} from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModuleRef } from '@nestjs/core';
import { ownController } from '../nest/own-route.js';
import { HAS_SIGN_IN, MODULE_PARTS, type ModuleParts } from '../server/module-parts.js';
import { withErrorPrefix } from '../support/errors.js';
import { CONSENT_PATH } from './addresses.js';
import { McpSignIn } from './mcp-sign-in.service.js';
import {
  checkAsyncOptions,
  checkRootOptions,
  checkSettings,
  type McpSignInAsyncOptions,
  type McpSignInOptions,
  type SignInSettings,
} from './sign-in.options.js';
import { SignInServer } from './sign-in.server.js';

const SETTINGS = Symbol('SignInSettings');

/**
 * Lets users connect an assistant with the app's own login. It is the OAuth server of every MCP endpoint, and
 * is global. It has no session of its own, and asks the user for consent each time.
 *
 * - An authorization code lasts a minute. A second use of it revokes the tokens of the first.
 * - An access token is for the endpoint that the client named, ignoring any query in that URL. A client that
 *   names none gets a token for the first endpoint.
 * - A refresh that is sent twice within ten seconds works both times. A later reuse revokes the sign-in, as
 *   does a client that revokes either of its tokens.
 * - The store has only a digest of access tokens and codes, and nothing of refresh tokens or passwords. Each
 *   request to an endpoint reads one key from it.
 */
@Module({})
export class McpSignInModule {
  static forRoot(options: McpSignInOptions): DynamicModule {
    withErrorPrefix('McpSignInModule.forRoot', () => checkRootOptions(options));
    const { decorators = options.userId && [], imports, ...settings } = options;
    return assemble({ decorators, imports, useFactory: () => settings });
  }

  /** As `forRoot`, with the settings from a factory. `decorators` stands beside that. */
  static forRootAsync(options: McpSignInAsyncOptions): DynamicModule {
    withErrorPrefix('McpSignInModule.forRootAsync', () => checkAsyncOptions(options));
    return assemble(options);
  }
}

function assemble({ decorators, imports = [], useFactory, inject }: McpSignInAsyncOptions): DynamicModule {
  const createServer = (
    given: SignInSettings,
    host: HttpAdapterHost,
    config: ApplicationConfig,
    parts?: ModuleParts,
  ): SignInServer => {
    if (!parts)
      throw new Error('McpSignInModule has no endpoint to protect. Import McpToolsModule.forRoot() as well.');
    const settings = withErrorPrefix('McpSignInModule', () => checkSettings(given, decorators !== undefined));
    return new SignInServer(settings, parts, host, config);
  };
  return {
    module: McpSignInModule,
    global: true,
    imports,
    controllers: decorators ? [consentController(decorators)] : [],
    providers: [
      { provide: HAS_SIGN_IN, useValue: true },
      { provide: SETTINGS, useFactory, inject },
      {
        provide: SignInServer,
        inject: [SETTINGS, HttpAdapterHost, ApplicationConfig, { token: MODULE_PARTS, optional: true }],
        useFactory: createServer,
      },
      // It finds the server late, so that the service behind `checkPassword` or `actAs` can inject it.
      {
        provide: McpSignIn,
        inject: [ModuleRef],
        useFactory: (moduleRef: ModuleRef) => new McpSignIn(() => moduleRef.get(SignInServer).parts),
      },
    ],
    exports: [HAS_SIGN_IN, McpSignIn],
  };
}

/** Turns the refusal of a guard into the way to the app's login, or into a page. */
@Catch(HttpException)
class ConsentFilter implements ExceptionFilter {
  constructor(@Inject(SignInServer) private readonly server: SignInServer) {}

  catch(error: HttpException, host: ArgumentsHost): Promise<void> {
    const http = host.switchToHttp();
    return this.server.showConsent(http.getRequest(), http.getResponse(), error.getStatus());
  }
}

function consentController(decorators: NonNullable<McpSignInOptions['decorators']>): Type {
  return ownController({
    name: 'McpConsentController',
    path: CONSENT_PATH,
    decorators: [UseFilters(ConsentFilter), ...decorators],
    service: SignInServer,
    handle: (server, request, reply) => server.showConsent(request, reply),
  });
}
