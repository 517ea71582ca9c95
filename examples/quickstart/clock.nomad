# A service: berth keeps two copies of it running.

variable "greeting" {
  default = "hello"
}

job "clock" {
  group "clock" {
    count = 2

    update {
      min_healthy_time = "1s"
    }

    task "tick" {
      driver = "raw_exec"

      env {
        GREETING = var.greeting
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          trap 'echo goodbye; exit 0' INT
          while true; do
            echo "$GREETING from copy $NOMAD_ALLOC_INDEX at $(date +%T)"
            sleep 2
          done
        SCRIPT
        ]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
