# Each test's name says how it ends on the working image and on the broken one. See test_against_the_tool.py.
schemaVersion: 2.0.0

commandTests:
  - {name: "fail fail, no such program", command: absent, exitCode: 127}

fileContentTests:
  - {name: "pass fail, expected", path: /opt/app/lock.txt, expectedContents: ['(?m)^numpy [[:digit:]]$']}
  - {name: "pass fail, excluded", path: opt/app/absolute, excludedContents: ['.*debug.*']}
  - {name: "fail fail, dollar is the very end", path: /opt/app/lock.txt, expectedContents: ['\d$']}
  - {name: "fail fail, a folder", path: /opt/app}

fileExistenceTests:
  - {name: "pass fail, mode", path: $APP/bin/tool, permissions: urwxr-xr-x}
  - {name: "pass fail, sticky", path: /opt/app/tmp, shouldExist: true, permissions: dtrwxrwxrwx}
  - {name: "pass fail, group", path: /opt/app/lock.txt, gid: 0}
  - {name: "pass fail, run bit", path: /opt/app/bin/tool, isExecutableBy: other}
  - {name: "pass fail, absent", path: /opt/app/.git, shouldExist: false, permissions: -rw-r--r--}
  - {name: "pass pass, dangling link", path: /opt/app/dangling, permissions: Lrwxrwxrwx, uid: 0}
  - {name: "pass pass, a star is no glob", path: /opt/*, shouldExist: false}
  - {name: "fail fail, a link is no file", path: /opt/app/absolute, permissions: -rw-r--r--}

metadataTest:
  envVars: [{key: APP, value: /opt/app}, {key: PYTHON, value: 3.10}]
  unboundEnvVars: [{key: DEBUG}, {key: LOCK}]
  labels: [{key: version, value: '^\d+\.\d+$', isRegex: true}]
  exposedPorts: [8080, "53"]
  unexposedPorts: ["22"]
  volumes: [/data]
  unmountedVolumes: [/opt]
  entrypoint: ["false"]
  cmd: []
  workdir: /opt/app
  user: "1000"

licenseTests:
  - debian: true
  - files: [/opt/app/LICENSE]
