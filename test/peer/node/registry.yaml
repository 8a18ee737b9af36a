version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: "${DIR}/registry"}}
http:
  addr: "${ADDRESS}:5000"
  tls: {certificate: "${DIR}/tls.crt", key: "${DIR}/tls.key"}
