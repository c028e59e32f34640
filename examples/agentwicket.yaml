auth:
  api_keys:
    - {key: "${ANN_KEY}", principal: ann}
    - {key: "${BOB_KEY}", principal: bob}
