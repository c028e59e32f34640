# agentwicket ext-proc --config agentwicket.yaml
public_url: http://127.0.0.1:10000 # where clients reach Envoy
state: sqlite:agentwicket.db
auth:
  api_keys:
    - {key: "${ALICE_KEY}", tenant: acme, principal: alice}
    - {key: "${BOB_KEY}", tenant: acme, principal: bob}
resources:
  - name: support
    kind: a2a_agent
    upstreams:
      - {name: a, url: "http://127.0.0.1:9001"}
      - {name: b, url: "http://127.0.0.1:9002"}
  - name: tools
    kind: mcp_upstream
    path: /mcp
    upstreams: ["http://127.0.0.1:9100/mcp"]
    tool_allowlist: ["tickets.*"]
