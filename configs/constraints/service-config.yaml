description: The configuration of a web service.
type: object
properties:
  name: {type: string, pattern: "^[a-z][a-z0-9-]{0,30}$"}
  port: {type: integer, minimum: 1, maximum: 65535}
  replicas: {type: integer, minimum: 1, maximum: 100}
  log_level: {enum: [debug, info, warning, error]}
  tls: {type: boolean}
  regions:
    type: array
    items: {enum: [africa, americas, asia, europe, oceania]}
    minItems: 1
    uniqueItems: true
required: [name, port, replicas, log_level, tls, regions]
additionalProperties: false
