# The cases without measurement error in bamlss. `mcmc.py` runs this.
suppressMessages(library(bamlss))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
field <- arguments[2] == "field"
gaussian <- arguments[3] == "gaussian"
data <- read.csv("data.csv", stringsAsFactors = TRUE)
grid <- read.csv("grid.csv")
data$y <- if (gaussian) data$y_gauss else data$y_beta

if (field) {
  grid$date <- factor(grid$date, levels(data$date))
  mean <- y ~ date + s(x, bs = "ps", k = 22) + te(east, north, bs = "ps", k = 12)
  scale <- if (gaussian) sigma ~ date else sigma2 ~ date
} else {
  mean <- y ~ s(x, bs = "ps", k = 22)
  scale <- if (gaussian) sigma ~ v else sigma2 ~ v
}

set.seed(1)
seconds <- system.time(
  fit <- bamlss(list(mean, scale), data = data, family = arguments[3], binning = field,
                n.iter = if (field) 1200 else 3200, burnin = 200, thin = 1, verbose = FALSE)
)
link <- t(predict(fit, newdata = grid, model = "mu", FUN = identity))
all <- as.matrix(samples(fit))
linear <- all[, grepl("\\.p\\.(\\(Intercept\\)|date|v$)", colnames(all))]
write.csv(data.frame(chain = 1, link, linear), "draws.csv", row.names = FALSE)
cat(seconds[["user.self"]] + seconds[["sys.self"]], file = "seconds.txt")
