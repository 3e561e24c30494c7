# Cases for promtool test rules. Time starts at 0, and each case looks at minute 20.
tests:
  - name: a healthy leader and its standby raise nothing
    interval: 1m
    input_series:
      - {series: 'keyferry_leader{namespace="home", service="keyferry-metrics", pod="a"}', values: 1x30}
      - {series: 'keyferry_leader{namespace="home", service="keyferry-metrics", pod="b"}', values: 0x30}
      - {series: 'keyferry_watch_healthy{namespace="home", service="keyferry-metrics", pod="a", kind="Secret"}', values: 1x30}
      - {series: 'keyferry_deliveries{namespace="home", service="keyferry-metrics", pod="a", state="Synced"}', values: 9x30}
      - {series: 'keyferry_deliveries{namespace="home", service="keyferry-metrics", pod="a", state="Failed"}', values: 0x30}
      - {series: 'keyferry_pull_token_soonest_expiry_timestamp_seconds{namespace="home", service="keyferry-metrics", pod="a"}', values: 7200x30}
      - {series: 'keyferry_pull_token_soonest_expiry_timestamp_seconds{namespace="home", service="keyferry-metrics", pod="b"}', values: 0x30}
      - {series: 'keyferry_apisix_certificate_expiry_timestamp_seconds{namespace="home", service="keyferry-metrics", pod="a", gateway="main"}', values: 5000000x30}
      - {series: 'keyferry_apisix_certificate_expiry_timestamp_seconds{namespace="home", service="keyferry-metrics", pod="b", gateway="main"}', values: 0x30}
      - {series: 'keyferry_deliveries{namespace="home", service="another-release", state="Failed"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'keyferry_leader{namespace="home", service="keyferry-metrics", pod="a"}', values: 0x30}
      - {series: 'keyferry_watch_healthy{namespace="home", service="keyferry-metrics", pod="a", kind="Secret"}', values: 0x30}
      - {series: 'keyferry_watch_healthy{namespace="home", service="keyferry-metrics", pod="b", kind="Secret"}', values: 1x30}
      - {series: 'keyferry_deliveries{namespace="home", service="keyferry-metrics", pod="a", state="Conflict"}', values: 2x30}
      - {series: 'keyferry_pull_token_soonest_expiry_timestamp_seconds{namespace="home", service="keyferry-metrics", pod="a"}', values: 1500x30}
      - {series: 'keyferry_apisix_certificate_expiry_timestamp_seconds{namespace="home", service="keyferry-metrics", pod="a", gateway="main"}', values: 86400x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KeyferryNoLeader"}', value: 1}
          - {labels: '{alertname="KeyferryWatchDead"}', value: 1}
          - {labels: '{alertname="KeyferryDeliveryStuck"}', value: 1}
          - {labels: '{alertname="KeyferryPullTokenExpiring"}', value: 1}
          - {labels: '{alertname="KeyferryCertificateExpiring"}', value: 1}
  - name: a release that is not scraped has no leader
    interval: 1m
    input_series:
      - {series: 'keyferry_leader{namespace="home", service="another-release", pod="a"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KeyferryNoLeader"}', value: 1}
