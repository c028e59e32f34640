# envoy --config-path envoy.yaml
# Nothing reaches a replica unless `agentwicket ext-proc` has passed it and named the replica. See docs/envoy.md.
static_resources:
  listeners:
    - name: agents
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: agents
                use_remote_address: true
                # The processor times each request, and lets a quiet stream stay open.
                stream_idle_timeout: 0s
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        json_format:
                          status: "%RESPONSE_CODE%"
                          details: "%RESPONSE_CODE_DETAILS%"
                          upstream: "%UPSTREAM_HOST%"
                          agentwicket: "%DYNAMIC_METADATA(agentwicket)%"
                          a2a: "%DYNAMIC_METADATA(envoy.filters.http.a2a)%"
                route_config:
                  virtual_hosts:
                    # The processor sets the Host to the replica's before the route is chosen.
                    - name: agents
                      domains: ["*"]
                      routes:
                        - match:
                            prefix: /
                            dynamic_metadata:
                              - filter: agentwicket
                                path: [{key: scheme}]
                                value: {string_match: {exact: http}}
                          route: {cluster: replicas, timeout: 0s}
                        - match: {prefix: /}
                          direct_response:
                            status: 503
                            body: {inline_string: "Envoy has no route for this replica's scheme\n"}
                http_filters:
                  - name: envoy.filters.http.ext_proc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service:
                        envoy_grpc: {cluster_name: agentwicket}
                      failure_mode_allow: false
                      processing_mode:
                        request_header_mode: SEND
                        request_body_mode: FULL_DUPLEX_STREAMED
                        request_trailer_mode: SEND
                        response_header_mode: SEND
                        response_body_mode: FULL_DUPLEX_STREAMED
                        response_trailer_mode: SEND
                      # The processor states each request's length, without which some servers read no body.
                      allow_content_length_header: true
                      # Tells a replica's answer from Envoy's own, such as a failure to connect.
                      response_attributes: [response.code_details]
                      mutation_rules: {allow_all_routing: true, disallow_is_error: true}
                      metadata_options:
                        receiving_namespaces:
                          untyped: [agentwicket, envoy.filters.http.a2a]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: agentwicket
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      circuit_breakers: &limits
        thresholds: [{max_connections: 20000, max_pending_requests: 20000, max_requests: 20000}]
      load_assignment:
        cluster_name: agentwicket
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 50051}
    # Connects to the address in the processor's metadata, which no client can set.
    - name: replicas
      type: ORIGINAL_DST
      lb_policy: CLUSTER_PROVIDED
      original_dst_lb_config:
        metadata_key: {key: agentwicket, path: [{key: address}]}
      circuit_breakers: *limits
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http_protocol_options: {}}
          # uvicorn and Node close a connection after five idle seconds, and a request could cross that.
          common_http_protocol_options: {idle_timeout: 4s}
