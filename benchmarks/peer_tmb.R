# The SPDE model of spatial.py in TMB: point estimates, with standard errors for the field.
# Usage: Rscript peer_tmb.R FOLDER FAMILY, where spatial.py has written the folder's files.

arguments <- commandArgs(TRUE)
setwd(arguments[1])
suppressMessages({library(TMB); library(Matrix)})

writeLines('
#include <TMB.hpp>
template<class Type> Type objective_function<Type>::operator() () {
  DATA_VECTOR(y); DATA_VECTOR(offset); DATA_MATRIX(X); DATA_INTEGER(family);
  DATA_SPARSE_MATRIX(A); DATA_SPARSE_MATRIX(C); DATA_SPARSE_MATRIX(G); DATA_SPARSE_MATRIX(G2);
  PARAMETER_VECTOR(beta); PARAMETER_VECTOR(field);
  PARAMETER(log_range); PARAMETER(log_sd); PARAMETER(log_sigma);
  Type k2 = 8 * exp(-2 * log_range);
  Eigen::SparseMatrix<Type> Q = (k2 * C + Type(2) * G + G2 / k2) / (4 * M_PI * exp(2 * log_sd));
  vector<Type> eta = offset + X * beta + A * field;
  Type total = density::GMRF(Q)(field);
  if (family == 0) total -= dnorm(y, eta, exp(log_sigma), true).sum();
  if (family == 1) total -= dpois(y, vector<Type>(exp(eta)), true).sum();
  if (family == 2) for (int i = 0; i < y.size(); i++) total -= dbinom_robust(y(i), Type(1), eta(i), true);
  return total;
}', "spde.cpp")
compile("spde.cpp", framework = "TMBad")
dyn.load(dynlib("spde"))

rows <- read.csv("rows.csv")
sparse <- function(name) as(readMM(paste0(name, ".mtx")), "generalMatrix")
A <- sparse("A"); C <- sparse("C"); G <- sparse("G")
X <- cbind(1, as.matrix(rows[setdiff(names(rows), c("y", "offset", "sx", "sy"))]))
family <- match(arguments[2], c("gaussian", "poisson", "binomial")) - 1L
used <- system.time({
  model <- MakeADFun(
    list(y = rows$y, offset = rows$offset, X = X, family = family,
         A = A, C = C, G = G, G2 = G %*% Diagonal(x = 1 / diag(C)) %*% G),
    list(beta = rep(0, ncol(X)), field = rep(0, ncol(A)),
         log_range = log(diff(range(rows$sx)) / 5), log_sd = 0, log_sigma = 0),
    random = c("beta", "field"), map = if (family) list(log_sigma = factor(NA)) else list(),
    DLL = "spde", silent = TRUE)
  best <- nlminb(model$par, model$fn, model$gr)
  report <- sdreport(model)
})
print(exp(best$par))
writeLines(format(used[[1]] + used[[2]]), "seconds.txt")
