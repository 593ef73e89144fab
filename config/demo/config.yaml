model:
  provider: openrouter
  default: nousresearch/hermes-4-70b
approvals:
  deny:
    - "*curl*"
mcp_servers:
  crm:
    url: https://crm.example.com/mcp
