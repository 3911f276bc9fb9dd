import { fileURLToPath } from 'node:url';
import { Module } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { McpToolsModule } from 'nestjs-mcp-tools';
import { fromAiSdkTools } from 'nestjs-mcp-tools/ai-sdk';
import { McpConsoleModule } from 'nestjs-mcp-tools/console';
import { McpSignInModule } from 'nestjs-mcp-tools/sign-in';
import { ORIGIN } from './address.js';
import { AgentController } from './agent/agent.controller.js';
import { AgentService, LANGUAGE_MODEL } from './agent/agent.service.js';
import { brewingTools } from './agent/brewing.ai-tools.js';
import { AuditLog } from './audit/audit-log.js';
import { OrdersService } from './orders/orders.service.js';
import { POLICY_FOLDER, PoliciesService } from './policies/policies.service.js';
import { ReviewsController } from './reviews/reviews.controller.js';
import { StaffGuard } from './staff/staff.guard.js';
import { TeasController } from './teas/teas.controller.js';
import { UsersModule } from './users/users.module.js';
import { UsersService } from './users/users.service.js';

const filesystemServer = fileURLToPath(
  import.meta.resolve('@modelcontextprotocol/server-filesystem/dist/index.js'),
);

@Module({
  imports: [
    McpToolsModule.forRoot({
      basePackages: './tools',
      endpoints: [{ maxResultChars: 20_000 }],
      routes: {
        include: [ReviewsController],
        tools: {
          reviews_list: { description: "List all of the customers' reviews" },
          reviews_import: { description: 'Add reviews from a text file that has one on each line' },
        },
      },
      server: {
        name: 'tea-shop',
        instructions: 'Answers questions about teas, orders, shop policies and brewing.',
        visibilityGuards: [StaffGuard],
        // What StaffGuard reads. A real app would sign its own JWT here.
        actAs: ({ subject }) => ({ headers: { 'x-user': subject } }),
      },
      tools: [fromAiSdkTools(brewingTools)],
      mcpServers: {
        files: {
          command: process.execPath,
          args: [filesystemServer, POLICY_FOLDER],
          include: ['read_text_file', 'list_directory'],
          tools: {
            read_text_file: { description: "Read one of the shop's files" },
            list_directory: { description: "List the shop's files in a folder" },
          },
        },
      },
    }),
    McpSignInModule.forRootAsync({
      imports: [UsersModule],
      inject: [UsersService],
      useFactory: (users: UsersService) => ({
        url: ORIGIN,
        checkPassword: (username, password) => users.check(username, password),
      }),
    }),
    McpConsoleModule.forRoot(),
  ],
  controllers: [AgentController, ReviewsController, TeasController],
  providers: [
    { provide: APP_GUARD, useClass: StaffGuard },
    AuditLog,
    OrdersService,
    PoliciesService,
    AgentService,
    // A model id for the AI SDK's gateway. It needs a key only once the agent is asked something.
    { provide: LANGUAGE_MODEL, useValue: process.env.MODEL ?? 'anthropic/claude-sonnet-4.5' },
  ],
})
export class AppModule {}
