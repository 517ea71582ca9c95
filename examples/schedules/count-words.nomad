# Runs once for each dispatch:
#
#   berth dispatch count-words --meta title=readme README.md

job "count-words" {
  type = "batch"

  parameterized {
    payload       = "required"
    meta_required = ["title"]
  }

  task "count" {
    driver = "raw_exec"

    dispatch_payload {
      file = "text"
    }

    config {
      command = "/bin/sh"
      args    = ["-c", "echo \"$NOMAD_META_title has $(wc -w < local/text) words\""]
    }

    resources {
      cpu    = 20
      memory = 32
    }
  }
}
